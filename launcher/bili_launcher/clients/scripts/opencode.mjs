// A plugin for opencode's terminal UI: a toast after each fold.
import { showFold } from "./bili.mjs";

export default {
  id: "bili",
  async tui(api) {
    api.event.on("message.updated", () => showFold((message) => api.ui.toast({ message, variant: "info" })));
  },
};
