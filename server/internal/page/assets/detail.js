// The explanation of one turn.

// No change in the text is to blame for these, so a highlighted difference would mislead.
const causesOutsideText = ["evicted", "unloaded", "model_changed", "disabled"];

let shownDetail;

function showDetail(entry, chosenByReader) {
  const position = `request ${entry.id} · ${formatTime(entry.time)}`;
  setText(byId("detail-position"), `${chosenByReader ? "Selected" : isMiss(entry) ? "Latest miss" : "Latest"}: ${position}`);
  byId("detail").classList.toggle("chosen", chosenByReader);
  byId("follow").hidden = !chosenByReader;
  // An entry changes when its conversation is erased, which takes its excerpts away.
  if (shownDetail === JSON.stringify(entry)) return;
  shownDetail = JSON.stringify(entry);

  const { title, meaning } = describeCause(entry.cause);
  byId("detail").classList.toggle("miss", isMiss(entry));
  setText(byId("cause-title"), title);
  setText(byId("cause"), entry.cause);
  setText(byId("cause-meaning"), meaning);
  setText(byId("advice"), entry.advice);
  byId("facts").replaceChildren(...listFacts(entry).map(([name, value]) => {
    const fact = element("div");
    fact.append(element("dt", "", name), element("dd", "", value));
    return fact;
  }));
  showDifference(entry);
}

function listFacts(entry) {
  const facts = [
    ["Cached", formatNumber(entry.cached_tokens)],
    ["Fresh", formatNumber(entry.fresh_tokens)],
    ["Generated", formatNumber(entry.generated_tokens)],
    ["Tier", entry.cached_tokens > 0 ? tierName(entry.tier) : "–"],
    ["First token", entry.first_token_seconds > 0 ? formatSeconds(entry.first_token_seconds) : "–"],
  ];
  if (isMiss(entry)) facts.push(["Tokens lost", formatNumber(entry.lost_tokens)], ["Time lost", formatSeconds(entry.lost_seconds)]);
  else facts.push(["Time saved", formatSeconds(entry.saved_seconds)]);
  if (entry.divergence) {
    const { message, token } = entry.divergence;
    facts.push(["Diverged at", `${message === null ? "" : `message ${message}, `}token ${formatNumber(token)}`]);
  }
  return facts;
}

function showDifference({ cause, divergence }) {
  const differs = Boolean(divergence) && divergence.before !== divergence.after && !causesOutsideText.includes(cause);
  byId("difference").hidden = !differs;
  if (!differs) return;
  const { before, after } = splitAtChange(divergence.before, divergence.after);
  setText(byId("before-title"), `Before, in request ${divergence.request}`);
  showExcerpt(byId("before"), "del", before);
  showExcerpt(byId("after"), "ins", after);
}

function showExcerpt(node, tag, [start, changed, rest]) {
  // A line break has no width to highlight.
  node.replaceChildren(element("span", "", start), element(tag, "", changed.replaceAll("\n", "↵\n")), element("span", "", rest));
}
