// Comforts only: every page works without this script.

for (const time of document.querySelectorAll("time")) {
  const dayOnly = time.dateTime.length <= 10;
  const format = dayOnly ? { timeZone: "UTC" } : { timeStyle: "short" };
  time.textContent = new Date(time.dateTime).toLocaleString(document.documentElement.lang, {
    dateStyle: "medium",
    ...format,
  });
}

// j and k move between the items of a list; other keys press the focused item's buttons.
document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("input, textarea, select");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const current = event.target.closest("[data-item]");
  const step = { j: 1, k: -1 }[event.key];
  if (step) {
    const items = [...document.querySelectorAll("[data-item]")];
    const next = items[current ? items.indexOf(current) + step : 0];
    if (next && !next.hasAttribute("tabindex")) next.tabIndex = -1;
    next?.focus();
    return;
  }
  const target = [...(current?.querySelectorAll("[data-key]") ?? [])].find(
    (element) => element.dataset.key === event.key,
  );
  if (target && !event.repeat) {
    event.preventDefault();
    target.click();
  }
});

// A double click must not send a form twice.
let lastSent = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.timeStamp - lastSent < 1500) event.preventDefault();
  else lastSent = event.timeStamp;
});
