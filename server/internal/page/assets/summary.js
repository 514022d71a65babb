// The totals, the queue and the fill of each tier.

const unlimitedCapacity = 2 ** 50;

function showTotals(entries) {
  const misses = formatCount(entries.filter(isMiss).length, "miss", "misses");
  setText(byId("hit-rate"), formatHitRate(entries));
  setText(byId("hit-rate-note"), `of ${formatCount(total(entries, "prompt_tokens"), "prompt token")}`);
  setText(byId("time-saved"), formatSeconds(total(entries, "saved_seconds")));
  setText(byId("time-saved-note"), `estimated, ${formatCount(entries.length, "request")}`);
  setText(byId("tokens-lost"), formatNumber(total(entries, "lost_tokens")));
  setText(byId("tokens-lost-note"), `${formatSeconds(total(entries, "lost_seconds"))} in ${misses}`);
}

function showQueue(models) {
  setText(byId("queue"), `${formatNumber(total(models, "waiting"))} waiting`);
  setText(byId("queue-note"), `${formatNumber(total(models, "running"))} running, in ${formatCount(total(models, "slots"), "slot")}`);
}

function showTiers(tiers) {
  byId("tiers").replaceChildren(...tiers.map((tier) => {
    const bounded = tier.capacity > 0 && tier.capacity < unlimitedCapacity;
    const gauge = element("span", bounded ? "gauge" : "gauge unbounded");
    if (bounded) {
      gauge.style.setProperty("--fill", Math.min(1, tier.used / tier.capacity));
      gauge.append(element("i", "cached"));
    }
    const row = element("li");
    row.append(element("span", "", tierName(tier.name)), gauge, element("span", "amount", describeFill(tier)));
    return row;
  }));
}

function describeFill({ unit, used, capacity }) {
  if (capacity === 0) return "off";
  const withUnit = (n) => (unit === "bytes" ? formatBytes(n) : `${formatNumber(n)} ${unit}`);
  if (capacity >= unlimitedCapacity) return `${withUnit(used)}, no limit`;
  return `${unit === "bytes" ? formatBytes(used) : formatNumber(used)} of ${withUnit(capacity)}`;
}
