// Holds the open conversation, and connects the chat page's controls to it.

const pollMilliseconds = 2000;

// This is undefined until the server has accepted the key.
let conversation;
let views = [];
let models = [];
// The reply that is under way, if there is one: its controller, and a promise of its end.
let running;

async function refreshConnection() {
  await (await call("props")).text(); // the list of models needs no key, so it cannot tell whether one is missing
  models = (await (await call("v1/models")).json()).data ?? [];
  if (!hasShownContent) {
    showContent();
    restoreTab();
  }
  showModels();
  for (const view of views) view.refresh(); // what came while the server was away is not formatted yet
  return models.length === 1 ? models[0].id : formatCount(models.length, "model");
}

function restoreTab() {
  const tab = loadTab();
  byId("draft").value = tab?.draft ?? "";
  if (tab) showConversation(loadConversation(tab.id) ?? newConversation(tab.system, tab.model));
  else showConversation(listConversations()[0] ?? newConversation());
  byId("draft").focus();
}

function rememberTab() {
  const { id, system, model } = conversation;
  saveTab({ id, system, model, draft: byId("draft").value });
}

function save() {
  byId("unsaved").hidden = saveConversation(conversation);
  rememberTab();
}

function showModels() {
  const select = byId("model");
  const shown = select.value;
  syncChildren(select, models, ({ id }) => id, ({ id }) => new Option(id, id));
  const named = (name) => models.find(({ id }) => id === name);
  const chosen = named(conversation.model) ?? named(shown) ?? models.find((model) => model.status?.value === "loaded") ?? models[0];
  if (select.value !== chosen?.id) select.value = chosen?.id; // to set it again would disturb an open list
  select.hidden = models.length < 2;
}

const nameConversation = ({ turns: [{ question }] }) => [...question.trim().slice(0, 200).replace(/\s+/g, " ")].slice(0, 80).join("");

function showSaved() {
  const saved = listConversations();
  const createRow = () => {
    const row = element("li");
    row.append(element("button", "open"), element("button", "delete", "×"));
    return row;
  };
  syncChildren(byId("saved"), saved, ({ id }) => id, createRow).forEach((row, i) => {
    const name = nameConversation(saved[i]);
    setText(row.firstChild, name);
    row.firstChild.ariaCurrent = String(saved[i].id === conversation.id);
    row.lastChild.ariaLabel = `Delete ${name}`;
  });
  byId("show-saved").hidden = saved.length === 0;
}

function showSystemPrompt() {
  if (byId("system").value !== conversation.system) byId("system").value = conversation.system;
  setText(byId("system-preview"), conversation.system.slice(0, 200));
}

function showConversation(opened) {
  conversation = opened;
  views = conversation.turns.map((turn) => new TurnView(turn, update));
  for (const view of views) view.finish();
  update(() => byId("messages").replaceChildren(...views.map((view) => view.node)), true);
  setText(byId("error"), "");
  byId("unsaved").hidden = true;
  showSystemPrompt();
  showModels();
  showSaved();
  rememberTab();
}

// Makes a change, and follows the end of the conversation unless the reader has scrolled away from it.
function update(change, follow = false) {
  const list = byId("messages");
  follow ||= list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  change();
  list.hidden = !list.firstChild;
  byId("empty").hidden = !list.hidden;
  const focused = document.activeElement;
  byId("send").hidden = Boolean(running);
  byId("stop").hidden = !running;
  byId("retry").hidden = Boolean(running) || list.hidden;
  if (focused?.hidden && byId("composer").contains(focused)) byId("draft").focus();
  if (follow) list.scrollTop = list.scrollHeight;
}

function listMessages(system, earlierTurns, question) {
  return [
    ...(system.trim() ? [{ role: "system", content: system }] : []),
    ...earlierTurns.flatMap((turn) => [
      { role: "user", content: turn.question },
      { role: "assistant", content: turn.answer, reasoning_content: turn.reasoning },
    ]),
    { role: "user", content: question },
  ];
}

// Asks the question as the turn at that position: after the last, or in its place for a retry.
function startReply(question, position) {
  const controller = new AbortController();
  running = { controller };
  running.ended = runReply(question, position, controller.signal);
}

async function runReply(question, position, signal) {
  const before = conversation.turns;
  const isRetry = position < before.length;
  const earlier = before.slice(0, position);
  const turn = newTurn(question);
  const view = new TurnView(turn, update);
  const replacedView = views[position];
  conversation.model = byId("model").value;
  // A retry replaces the old reply only once there is a new one.
  const keepTurn = () => Object.assign(conversation, { turns: [...earlier, turn], updated: Date.now() });
  if (!isRetry) keepTurn();
  save();
  showSaved();
  setText(byId("error"), "");
  update(() => (isRetry ? replacedView.node.replaceWith(view.node) : byId("messages").append(view.node)), true);

  const request = { model: conversation.model, messages: listMessages(conversation.system, earlier, question) };
  // A stream that has more to give never yields to the browser. If each token were laid out, a fast model would freeze the page.
  let frame;
  const failure = await receiveReply(turn, request, signal, () => {
    if (hasReply(turn)) keepTurn();
    frame ??= requestAnimationFrame(() => {
      frame = undefined;
      update(() => view.refresh());
    });
  }).catch((error) => error);
  cancelAnimationFrame(frame);

  running = undefined;
  if (signal.aborted) turn.ending = "Stopped";
  update(() => {
    if (!failure || hasReply(turn)) {
      keepTurn();
      views[position] = view;
      view.refresh();
      view.finish();
    } else if (isRetry) {
      view.node.replaceWith(replacedView.node);
    } else {
      // The message goes back to where it can be edited and sent again.
      conversation.turns = before;
      view.node.remove();
      byId("draft").value = [question, byId("draft").value].filter(Boolean).join("\n");
    }
    if (failure?.status === 401) askForKey();
    else if (failure && !signal.aborted) setText(byId("error"), describeFailure(failure));
  });
  save();
  showSaved();
}

// Whatever replaces the open conversation waits for this, so that a reply ends in the one that it began in.
async function stopReply() {
  running?.controller.abort();
  await running?.ended;
}

async function switchTo(load) {
  await stopReply();
  showConversation(load() ?? newConversation(conversation.system, conversation.model));
  byId("show-saved").ariaExpanded = "false";
  byId("draft").focus();
}

async function remove(id, name) {
  if (!(await askToConfirm(`Delete “${name}” from this browser?`, "Delete"))) return;
  if (id === conversation.id) await switchTo(() => undefined);
  deleteConversation(id);
  if (!byId("unsaved").hidden) save();
  showSaved();
}

// Follows what another tab has stored.
function followStorage({ key }) {
  if (!conversation) return;
  if (key === storagePrefix() + conversation.id) {
    // Two tabs that both go on with a conversation get one each.
    if (running) conversation.id = newConversationID();
    else showConversation(loadConversation(conversation.id) ?? newConversation(conversation.system, conversation.model));
  }
  showSaved();
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = byId("draft").value;
  if (running || !text.trim()) return;
  byId("draft").value = "";
  startReply(text, conversation.turns.length);
});
byId("draft").addEventListener("keydown", (event) => {
  // Safari ends a composition before its Enter arrives, and marks that only by the key code.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  byId("composer").requestSubmit();
});
byId("draft").addEventListener("input", rememberTab);
byId("system").addEventListener("input", () => {
  conversation.system = byId("system").value;
  showSystemPrompt();
  save();
});
byId("model").addEventListener("change", () => {
  conversation.model = byId("model").value;
  save();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing && !byId("confirm").open) stopReply();
});
byId("stop").addEventListener("click", stopReply);
byId("retry").addEventListener("click", () => startReply(conversation.turns.at(-1).question, conversation.turns.length - 1));
byId("new").addEventListener("click", () => switchTo(() => undefined));
byId("show-saved").addEventListener("click", ({ target }) => {
  target.ariaExpanded = String(target.ariaExpanded !== "true");
});
byId("saved").addEventListener("click", ({ target }) => {
  const row = target.closest("li");
  if (target.matches(".delete")) remove(row.dataset.key, row.firstChild.textContent);
  else if (target.matches(".open")) switchTo(() => (row.dataset.key === conversation.id ? conversation : loadConversation(row.dataset.key)));
});
addEventListener("storage", followStorage);
// A page that is reloaded, closed or left in the background is hidden first.
document.addEventListener("visibilitychange", () => {
  if (running && document.hidden) save();
});
byId("cache-link").href = new URL("cache", rootURL);
poll(refreshConnection, pollMilliseconds);
