// What the extensions for every client share. The launcher writes commands.json beside this file.
import { execFile } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";

const table = JSON.parse(readFileSync(new URL("commands.json", import.meta.url), "utf8"));

function outputOf([program, ...args]) {
  return new Promise((resolve) => {
    execFile(program, args, (error, stdout, stderr) => resolve((stdout + stderr).trimEnd() || String(error)));
  });
}

export const commands = Object.entries(table).map(([name, { description, argv }]) => ({
  name,
  description,
  report: () => outputOf(argv),
}));

// Calls `show` with the notice of a fold, if the proxy has left one since the last time.
export function showFold(show) {
  let line;
  try {
    line = readFileSync(process.env.BILI_FOLD_NOTICE, "utf8");
    rmSync(process.env.BILI_FOLD_NOTICE);
  } catch {
    return;
  }
  show(line);
}
