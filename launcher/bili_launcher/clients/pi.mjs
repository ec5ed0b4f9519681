// A pi extension with bili's slash commands, which the launcher writes beside it.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";

const commands = JSON.parse(readFileSync(new URL("commands.json", import.meta.url), "utf8"));

function outputOf([program, ...args]) {
  return new Promise((resolve) => {
    execFile(program, args, (error, stdout, stderr) => resolve((stdout + stderr).trimEnd() || String(error)));
  });
}

export default function (pi) {
  for (const [name, { description, argv }] of Object.entries(commands)) {
    pi.registerCommand(name, {
      description,
      async handler(_words, context) {
        const text = await outputOf(argv);
        if (context.hasUI) context.ui.notify(text, "info");
        else console.log(text);
      },
    });
  }
}
