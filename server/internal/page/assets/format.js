// What the other scripts share: words and numbers.

const causes = {
  append: ["Only new input was prefilled", "The cache held everything that had been sent before."],
  new: ["A new conversation", "Nothing related had been seen, or only a shared preamble."],
  volatile_text: ["A small value keeps changing", "Something like a clock or an id changed, and the text after it did not."],
  system_changed: ["The system prompt changed", "The instructions differ from those of the earlier request."],
  tools_reordered: ["The tools were reordered", "The same tools or schema keys came in another order."],
  tools_changed: ["The tools changed", "A tool was added, removed or edited."],
  history_edited: ["The history was edited", "An earlier message was rewritten or removed."],
  compacted: ["The history was compacted", "Earlier messages were replaced by a summary."],
  template_changed: ["The template changed", "The request used another chat template, or other options for it."],
  template_rewrote: ["The template rewrote a turn", "The messages are the same, but the template now renders an old turn differently."],
  model_changed: ["The model changed", "This conversation was last seen under another model or adapter."],
  evicted: ["The state was evicted", "The prompt had been seen, but its state is no longer in the cache."],
  unloaded: ["The model was unloaded", "The prompt had been seen, but its state did not outlast sleep, an unload or a restart."],
  no_checkpoint: ["No checkpoint to resume from", "The prompt had been seen, but this model cannot resume at that point."],
  disabled: ["The cache was turned off", "The request or the server asked for no caching."],
};

function describeCause(cause) {
  const [title, meaning] = causes[cause] ?? [cause, ""];
  return { title, meaning };
}

const isMiss = (entry) => entry.cause !== "append" && entry.cause !== "new";
// Ids start again when the server does, so an id alone does not name a request.
const identify = (entry) => `${entry.id} ${entry.time}`;
const total = (entries, field) => entries.reduce((sum, entry) => sum + entry[field], 0);

const tierName = (name) => ({ pool: "Pool", ram: "RAM", disk: "Disk", remote: "Remote" })[name] ?? name;
const numberFormat = new Intl.NumberFormat("en");
const formatNumber = (n) => numberFormat.format(n);
const formatCount = (n, one, many = `${one}s`) => `${formatNumber(n)} ${n === 1 ? one : many}`;
const timeFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const dateAndTimeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function formatTime(text) {
  const time = new Date(text);
  return (time.toDateString() === new Date().toDateString() ? timeFormat : dateAndTimeFormat).format(time);
}

// Rounds down, so that 100% means all of it.
function formatHitRate(entries) {
  const prompt = total(entries, "prompt_tokens");
  return prompt === 0 ? "–" : `${Math.floor((1000 * total(entries, "cached_tokens")) / prompt) / 10}%`;
}

function formatSeconds(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 1) return `${Math.ceil(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${(seconds / 60).toFixed(1)} min`;
  return `${(seconds / 3600).toFixed(1)} h`;
}

function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}
