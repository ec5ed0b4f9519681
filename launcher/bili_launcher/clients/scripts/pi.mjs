// An extension for pi and omp: bili's slash commands, and the newest fold in the footer.
import { commands, showFold } from "./bili.mjs";

export default function (pi) {
  for (const { name, description, report } of commands) {
    pi.registerCommand(name, {
      description,
      async handler(_words, context) {
        const text = await report();
        if (context.hasUI) context.ui.notify(text, "info");
        else console.log(text);
      },
    });
  }
  pi.on("turn_end", (_event, context) => {
    if (context.hasUI) showFold((line) => context.ui.setStatus("bili", line));
  });
}
