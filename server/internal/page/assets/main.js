// Polls the server, and holds the cache page's state.

const pollMilliseconds = 1000;

let entries = [];
// While no turn is chosen, the page follows the latest miss.
let chosenKey;

// Returns a function that fetches the route, and shows its answer if that has changed.
function watch(path, show) {
  let shownText;
  return async () => {
    const text = await (await call(path)).text();
    if (text !== shownText) show(JSON.parse(text));
    shownText = text;
  };
}

const refreshRequests = watch("cache/requests", (requests) => {
  entries = requests ?? [];
  showEntries();
});

// A table whose route fails says so, and the rest of the page goes on. A slow one is not waited for, or asked twice.
function watchTable(section, path, show, intervalMilliseconds = 0) {
  const refresh = watch(path, show);
  let dueAt = 0;
  return async ({ now = false } = {}) => {
    if (performance.now() < dueAt && !now) return;
    dueAt = Infinity;
    const failure = await refresh().catch((error) => error);
    dueAt = performance.now() + intervalMilliseconds;
    setText(section.querySelector(".failure"), failure ? `Not up to date: ${describeFailure(failure)}` : "");
  };
}

const refreshTiers = watch("cache/tiers", showTiers);
// To list what is held takes the server more work than the other routes do.
const refreshHeld = watchTable(byId("held"), "cache/conversations", ({ conversations }) => showHeld(conversations ?? [], erase), 2500);
const refreshTables = [
  refreshHeld,
  watchTable(byId("pins"), "cache/pins", showPins),
  watchTable(byId("usage"), "cache/usage", showUsage),
  watchTable(byId("models"), "cache/queue", ({ models }) => {
    showQueue(models ?? []);
    showModels(models ?? []);
  }),
];

async function refreshAll() {
  await refreshRequests(); // alone, so that a wrong key is refused only once
  await refreshTiers();
  for (const refresh of refreshTables) refresh();
  if (!hasShownContent) showContent();
  return "Live";
}

function showEntries() {
  const chosen = entries.find((entry) => identify(entry) === chosenKey);
  const selected = chosen ?? entries.find(isMiss) ?? entries[0];
  byId("empty").hidden = entries.length > 0;
  byId("traffic").hidden = entries.length === 0;
  showTotals(entries);
  showCauses(entries);
  showConversations(entries, selected);
  if (selected) showDetail(selected, Boolean(chosen));
}

function choose(key) {
  chosenKey = key;
  showEntries();
}

async function erase(held) {
  if (!(await askToConfirm(`Erase “${nameHeld(held)}” from the cache? Its next turn will be prefilled again.`, "Erase"))) return;
  try {
    await call(`cache/conversations/${encodeURIComponent(held.id)}`, { method: "DELETE" });
    setText(byId("erase-error"), "");
  } catch (error) {
    setText(byId("erase-error"), `It was not erased: ${describeFailure(error)}`);
  }
  refreshHeld({ now: true });
}

onTurnChosen(choose);
byId("follow").addEventListener("click", () => {
  choose(undefined);
  byId("detail").focus({ preventScroll: true }); // the button is hidden now
});
byId("chat-link").href = rootURL;
setText(byId("base-url"), new URL("v1", rootURL).href);
poll(refreshAll, pollMilliseconds);
