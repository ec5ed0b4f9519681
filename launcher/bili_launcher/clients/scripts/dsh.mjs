// A plugin for dsh: bili's slash commands.
import { commands } from "./bili.mjs";

export const name = "bili";

export function apply(root) {
  // A profile need not have commands at all.
  root.inject(["commands"], (context) => {
    for (const { name, description, report } of commands) {
      const handler = async () => ({ kind: "success", text: await report() });
      context.effect(() => context.commands.register({ name, description, handler }));
    }
  });
}
