// One message and its reply: reading the stream, and showing it.

// Yields the data of each event, and throws if the stream fails or is cut off.
async function* readEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { done, value } = await reader.read();
    if (done) throw new Error("the stream was cut off");
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      if (line.startsWith("data: [DONE]")) return;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw Object.assign(new Error(), { reason: event.error.message });
      yield event;
    }
  }
}

// A turn is plain data, as it is stored. Until its reply has ended, it says that it was broken off, as a reload would leave it.
const newTurn = (question) => ({ question, reasoning: "", answer: "", ending: "Broken off" });
const hasReply = (turn) => Boolean(turn.answer || turn.reasoning);

// Fills the turn in from the stream, and calls changed after each event.
async function receiveReply(turn, request, signal, changed) {
  const started = performance.now();
  const response = await call("v1/chat/completions", { body: { ...request, stream: true, timings_per_token: true }, signal });
  let isCutOff = false;
  for await (const { choices: [choice] = [], timings } of readEvents(response)) {
    turn.reasoning += choice?.delta?.reasoning_content ?? "";
    turn.answer += choice?.delta?.content ?? "";
    if (hasReply(turn)) turn.firstTokenSeconds ??= (performance.now() - started) / 1000;
    if (timings) turn.tokens = { cached: timings.cache_n, fresh: timings.prompt_n, generated: timings.predicted_n, perSecond: timings.predicted_per_second };
    isCutOff ||= choice?.finish_reason === "length";
    changed();
  }
  turn.ending = isCutOff ? "Cut off at the token limit" : "";
}

function listAccount({ tokens, firstTokenSeconds, ending }) {
  const notes = [];
  if (tokens) {
    const { cached, fresh, generated, perSecond } = tokens;
    const rate = formatHitRate([{ cached_tokens: cached, prompt_tokens: cached + fresh }]);
    const share = element("i", "share");
    share.style.setProperty("--hit", rate);
    notes.push(share, element("span", "hit", `${formatNumber(cached)} of ${formatCount(cached + fresh, "prompt token")} cached (${rate})`));
    if (firstTokenSeconds) notes.push(element("span", "first-token", `First token in ${formatSeconds(firstTokenSeconds)}`));
    if (generated > 1) notes.push(element("span", "", `${formatNumber(Math.round(perSecond))} tokens/s`));
  }
  if (ending) notes.push(element("span", "ending", ending));
  return notes;
}

class TurnView {
  node = element("article");
  #turn;
  #reasoning = element("p");
  #fold = element("details");
  #answer;
  #account = element("footer", "account");
  #card = element("div", "card reply");

  constructor(turn, update) {
    this.#turn = turn;
    this.#answer = new MarkdownView(update);
    this.#fold.append(element("summary", "", "Reasoning"), this.#reasoning);
    this.#card.append(this.#fold, this.#answer.node, this.#account);
    this.#card.ariaBusy = "true";
    this.node.append(element("p", "user", turn.question), this.#card);
    this.refresh();
  }

  refresh() {
    const added = this.#turn.reasoning.slice(this.#reasoning.textContent.length);
    if (added) this.#reasoning.append(added); // which, unlike replacing it all, keeps what the reader has selected
    this.#fold.hidden = !this.#turn.reasoning;
    this.#answer.show(this.#turn.answer);
  }

  finish() {
    this.#account.replaceChildren(...listAccount(this.#turn));
    this.#card.ariaBusy = "false";
  }
}
