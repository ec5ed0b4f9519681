// "What the model sees": the newest request that the provider answered. It holds still, and says when it is old.

import { about } from "./api.js";
import { card, counted, el, sentence, time, whole } from "./dom.js";
import { isLong, passage } from "./passages.js";
import { expand, isExpanded } from "./place.js";

const REBUILT =
  "bili has no record of the bytes of this request, so it is rebuilt from the stored turns, without the system prompt and tools.";
const TOOL_GROUPS = {
  whole: ["Sent whole", ""],
  dormant: [
    "Dormant",
    "Sent as a name and one sentence. A call to one is answered with its full definition. `bili tools` says what that saves.",
  ],
  "bili's": ["Added by bili", ""],
};

function toolList(tools) {
  const chip = ({ name, length, fullLength, state }) =>
    el("li", el("code", name), el("small", whole(length), state === "dormant" && ` of ${whole(fullLength)}`));
  const groups = Object.entries(TOOL_GROUPS).map(([state, [title, meaning]]) => {
    const members = tools.filter((tool) => tool.state === state);
    const body = el("div", el("ul.chips", members.map(chip)), meaning && el("small", sentence(meaning)));
    return members.length > 0 && el(state === "whole" ? "div.tools" : "div.tools.ours", el("b.tag", title), body);
  });
  return card("Tools", el("small", "each with its definition's length in characters"), groups);
}

function draw({ passages, tools, at, call, exact }, { conversation }, reload) {
  const keyOf = (index) => `${call}.${index}`;
  const long = passages.flatMap((each, index) => (isLong(each) ? [keyOf(index)] : []));
  const allOpen = long.every(isExpanded);
  const toggle = el("button.more", { onclick: () => expand(long, !allOpen) }, allOpen ? "Collapse all" : "Expand all");
  const facts = `${time(at)} · ${counted(passages.length, "passage")} · what bili wrote or moved is tinted`;
  const isOld = conversation.seenAt > at;
  return [
    el(
      "p.note.newer",
      { role: "status" },
      isOld && [
        `The conversation has gone on since call ${whole(call)}. `,
        el("button.more", { onclick: reload }, "Show the newest request"),
      ],
    ),
    !exact && el("p.note", REBUILT),
    tools.length > 0 && toolList(tools),
    card(
      call ? `The request of call ${whole(call)}` : "The stored turns",
      el("small", facts, long.length > 0 && [" ", toggle]),
      passages.map((each, index) => passage(each, keyOf(index))),
    ),
  ];
}

export const request = { title: "What the model sees", load: ({ id }) => about(id, "/view"), draw };
