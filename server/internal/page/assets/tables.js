// The cache page's tables. A column is [heading, class, text of an item].

// Rows outlive updates, so that focus and selection are kept. Returns them.
function showTable(section, { note = "", items, keyOf, columns }) {
  const holder = section.querySelector(".rows");
  if (!holder.firstChild) {
    const table = holder.appendChild(element("table"));
    table.createTHead().insertRow().append(...columns.map(([heading, className]) => element("th", className, heading)));
    table.createTBody();
  }
  const createRow = () => {
    const row = element("tr");
    for (const [heading, className] of columns) row.appendChild(element("td", className)).dataset.label = heading;
    return row;
  };
  const rows = syncChildren(holder.querySelector("tbody"), items, keyOf, createRow);
  rows.forEach((row, i) => columns.forEach(([, , textOf], j) => textOf && setText(row.cells[j], textOf(items[i]))));
  setText(section.querySelector(".note"), items.length > 0 ? note : "");
  holder.hidden = items.length === 0;
  section.querySelector(".none").hidden = items.length > 0;
  return rows;
}

function showCauses(entries) {
  const groups = [...new Set(entries.map((entry) => entry.cause))].map((cause) => entries.filter((entry) => entry.cause === cause));
  groups.sort((a, b) => total(b, "lost_tokens") - total(a, "lost_tokens") || b.length - a.length);
  showTable(byId("causes"), {
    note: `of your last ${formatCount(entries.length, "request")}`,
    items: groups,
    keyOf: ([{ cause }]) => cause,
    columns: [
      ["Cause", "", ([{ cause }]) => describeCause(cause).title],
      ["Requests", "number", (group) => formatNumber(group.length)],
      ["Tokens lost", "number", (group) => formatNumber(total(group, "lost_tokens"))],
      ["Time lost", "number", (group) => formatSeconds(total(group, "lost_seconds"))],
    ],
  });
}

function showModels(models) {
  showTable(byId("models"), {
    items: models,
    keyOf: (model) => model.name,
    columns: [
      ["Model", "", (model) => model.name],
      ["Status", "", (model) => model.status],
      ["Running", "number", (model) => (model.slots > 0 ? `${model.running} of ${model.slots}` : "–")],
      ["Waiting", "number", (model) => formatNumber(model.waiting)],
    ],
  });
}

const nameHeld = (held) => held.title || (held.own ? "Untitled" : "Private");

// erase is called with the conversation whose button the reader has pressed.
function showHeld(conversations, erase) {
  showTable(byId("held"), {
    note: formatCount(conversations.length, "conversation"),
    items: conversations,
    keyOf: (held) => JSON.stringify([held.model, held.owner, held.id]),
    columns: [
      ["Conversation", "", nameHeld],
      ["Owner", "", (held) => held.owner || (held.own ? "you" : "–")],
      ["Model", "", (held) => held.model],
      ["Tokens", "number", (held) => formatNumber(held.tokens)],
      ["Size", "number", (held) => formatBytes(held.bytes)],
      ["Tier", "", (held) => tierName(held.tier)],
      ["Last use", "", (held) => formatTime(held.last_use)],
      ["", "action"],
    ],
  }).forEach((row, i) => {
    const held = conversations[i];
    if (!held.own) return;
    const button = row.querySelector("button") ?? row.lastChild.appendChild(element("button", "link", "Erase"));
    button.ariaLabel = `Erase ${nameHeld(held)}`;
    button.onclick = () => erase(held);
  });
}

function showPins({ pins, used_bytes: used, budget_bytes: budget }) {
  showTable(byId("pins"), {
    note: describeFill({ unit: "bytes", used, capacity: budget }),
    items: pins ?? [],
    keyOf: (pin) => JSON.stringify([pin.model, pin.name]),
    columns: [
      ["Name", "", (pin) => pin.name],
      ["Model", "", (pin) => pin.model],
      ["Serves", "", (pin) => (pin.shared ? "all keys" : "one key")],
      ["Status", "wraps", (pin) => pin.error || (pin.ready ? "ready" : "not in memory yet")],
      ["Tokens", "number", (pin) => formatNumber(pin.tokens)],
      ["Size", "number", (pin) => formatBytes(pin.bytes)],
    ],
  });
}

function describeCommonestMiss(counts) {
  const [miss] = Object.entries(counts ?? {}).filter(([cause, count]) => count > 0 && isMiss({ cause })).sort((a, b) => b[1] - a[1]);
  return miss ? `${miss[0]} (${formatNumber(miss[1])})` : "–";
}

function showUsage({ you, people }) {
  showTable(byId("usage"), {
    note: you.name ? `You are ${you.name}${you.admin ? ", an admin" : ""}` : "",
    items: people ?? [],
    keyOf: (person) => JSON.stringify(person.name),
    columns: [
      ["Name", "", (person) => person.name || "Unnamed"],
      ["Requests", "number", (person) => formatNumber(person.requests)],
      ["Running", "number", (person) => formatNumber(person.running)],
      ["Refused", "number", (person) => formatNumber(person.refused)],
      ["Prompt tokens", "number", (person) => formatNumber(person.prompt_tokens)],
      ["Cached", "number", (person) => formatHitRate([person])],
      ["Generated", "number", (person) => formatNumber(person.generated_tokens)],
      ["Commonest miss", "number", (person) => describeCommonestMiss(person.causes)],
    ],
  });
}
