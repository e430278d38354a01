// The sections in the navigation, by the first part of their address.
//
// A section's `open(root, signal)` fills `root`, and may return a function `show(route, signal)`, which is then called
// for each address within the section. Each signal aborts when the reader leaves what it was given to.

import { openConversations } from "./views/conversations.js";
import { openRuns } from "./views/runs.js";
import { openSpend } from "./views/spend.js";
import { openWaiting, waitingBadge } from "./views/waiting.js";

export const SECTIONS = {
  runs: { title: "Runs", open: openRuns },
  conversations: { title: "Conversations", open: openConversations },
  waiting: { title: "Waiting", open: openWaiting, badge: waitingBadge },
  spend: { title: "Spend", open: openSpend },
};

// Addresses that belong to a section of another name.
export const ALIASES = { "": "runs", new: "runs" };
