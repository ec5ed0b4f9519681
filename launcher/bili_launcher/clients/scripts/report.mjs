// The slash commands, which the launcher writes beside this file, and how to run one.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";

export const commands = JSON.parse(readFileSync(new URL("commands.json", import.meta.url), "utf8"));

export function report(name, words) {
  const [program, ...args] = commands[name].argv;
  if (name === "acp-cache" && words.trim() === "full") args.push("--full");
  return new Promise((resolve) => {
    execFile(program, args, (error, stdout, stderr) => resolve((stdout + stderr).trimEnd() || String(error)));
  });
}
