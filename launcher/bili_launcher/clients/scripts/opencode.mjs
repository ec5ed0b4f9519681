// An opencode plugin with bili's slash commands.
import { commands, report } from "./report.mjs";

export default async ({ client }) => ({
  async config(config) {
    for (const [name, { description }] of Object.entries(commands)) {
      config.command = { [name]: { description, template: "" }, ...config.command };
    }
  },

  async "command.execute.before"({ command, sessionID, arguments: words }) {
    if (!Object.hasOwn(commands, command)) return;
    // An ignored part is shown to the user and left out of what the model is sent.
    const parts = [{ type: "text", text: await report(command, words), ignored: true }];
    await client.session.prompt({ path: { id: sessionID }, body: { noReply: true, parts } });
    // Throwing is the only way that a plugin has to stop the model call that follows a command.
    throw new Error(`/${command} was answered by bili`);
  },
});
