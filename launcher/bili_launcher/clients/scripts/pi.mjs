// A pi extension with bili's slash commands.
import { commands, report } from "./report.mjs";

export default function (pi) {
  for (const [name, { description }] of Object.entries(commands)) {
    pi.registerCommand(name, {
      description,
      async handler(words, context) {
        const text = await report(name, words);
        if (context.hasUI) context.ui.notify(text, "info");
        else console.log(text);
      },
    });
  }
}
