// The list of conversations. Its elements outlive updates, so that focus and scrolling are kept.

// Takes entries newest first, and returns each conversation's turns oldest first, the latest active first.
function groupByConversation(entries) {
  const conversations = new Map();
  for (const entry of entries) {
    if (!conversations.has(entry.conversation)) conversations.set(entry.conversation, []);
    conversations.get(entry.conversation).unshift(entry);
  }
  return [...conversations.values()];
}

function showConversations(entries, selected) {
  const focused = document.activeElement;
  const conversations = groupByConversation(entries);
  syncChildren(byId("conversations"), conversations, (turns) => String(turns[0].conversation), createConversation)
    .forEach((row, i) => updateConversation(row, conversations[i], selected));
  // An element that moves loses the focus.
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

function createConversation() {
  const header = element("header", "card-header");
  header.append(element("h3"), element("p", "health"));
  const bars = element("div", "turns");
  bars.setAttribute("role", "toolbar");
  const row = element("li", "conversation");
  row.append(header, element("p", "activity"), bars);
  return row;
}

function updateConversation(row, turns, selected) {
  const latest = turns.at(-1);
  const title = latest.title || `Conversation ${latest.conversation}`;
  setText(row.querySelector("h3"), title);
  const misses = turns.filter(isMiss).length;
  const health = row.querySelector(".health");
  const loss = `${formatCount(misses, "miss", "misses")}, ${formatCount(total(turns, "lost_tokens"), "token")} lost`;
  setText(health, `${formatHitRate(turns)} cached · ${misses > 0 ? loss : "no misses"}`);
  health.classList.toggle("has-misses", misses > 0);
  setText(row.querySelector(".activity"), [
    latest.model, formatCount(turns.length, "turn"), formatCount(latest.prompt_tokens, "token"), formatTime(latest.time),
  ].join(" · "));

  const bars = row.querySelector(".turns");
  bars.setAttribute("aria-label", `Turns of ${title}`);
  bars.style.setProperty("--tallest", Math.max(1, ...turns.map((turn) => turn.prompt_tokens + turn.generated_tokens)));
  // Tab stops once in each conversation, and the arrow keys move within it.
  const tabStop = turns.includes(selected) ? selected : latest;
  syncChildren(bars, turns, identify, createBar).forEach((bar, i) => {
    bar.tabIndex = turns[i] === tabStop ? 0 : -1;
    bar.setAttribute("aria-current", turns[i] === selected);
  });
}

function createBar(entry) {
  const bar = element("button", "turn");
  const counts = Object.entries({ cached: entry.cached_tokens, fresh: entry.fresh_tokens, generated: entry.generated_tokens });
  for (const [kind, tokens] of counts) {
    if (tokens > 0) bar.appendChild(element("i", kind)).style.setProperty("--tokens", tokens);
  }
  if (isMiss(entry)) bar.append(element("b", "miss-mark", "!"));
  const amounts = counts.map(([kind, tokens]) => `${formatNumber(tokens)} ${kind}`).join(", ");
  bar.title = `Request ${entry.id}${isMiss(entry) ? ", a miss" : ""}: ${describeCause(entry.cause).title}. ${amounts}.`;
  bar.setAttribute("aria-label", bar.title);
  return bar;
}

// Calls choose with the key of each turn that the reader picks.
function onTurnChosen(choose) {
  byId("conversations").addEventListener("click", (event) => {
    const bar = event.target.closest(".turn");
    if (bar) choose(bar.dataset.key);
  });
  byId("conversations").addEventListener("keydown", (event) => {
    const bar = event.target.closest(".turn");
    if (!bar || event.altKey || event.ctrlKey || event.metaKey) return;
    const next = {
      ArrowLeft: bar.previousElementSibling,
      ArrowRight: bar.nextElementSibling,
      Home: bar.parentElement.firstElementChild,
      End: bar.parentElement.lastElementChild,
    }[event.key];
    if (!next) return;
    event.preventDefault();
    next.focus();
    choose(next.dataset.key);
  });
}
