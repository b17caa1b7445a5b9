// Comforts only: every page works without this script.

const language = document.documentElement.lang;
const locale = navigator.languages.find((own) => own.split("-")[0] === language) ?? language;
for (const time of document.querySelectorAll("time")) {
  const moment = new Date(time.dateTime);
  const format = time.dateTime.length <= 10 ? { timeZone: "UTC" } : { timeStyle: "short" };
  if (!isNaN(moment)) time.textContent = moment.toLocaleString(locale, { dateStyle: "medium", ...format });
}
for (const field of document.querySelectorAll("[name=zone]")) {
  field.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
}

// A form that folds out takes the focus at once, so that the next key is text and no shortcut.
document.addEventListener("click", (event) => {
  const fold = event.target.closest("details");
  if (event.target.closest("[data-cancel]") && fold) {
    event.preventDefault();
    fold.querySelector("form")?.reset();
    fold.open = false;
    fold.querySelector("summary").focus();
  } else if (event.target.closest("summary") && !fold.open) {
    const fields = [...fold.querySelectorAll("textarea, input[type=text], select")];
    const field = fields.length === 1 ? fields[0] : (fields.find((own) => !own.value) ?? fields[0]);
    if (!field) return;
    event.preventDefault();
    fold.open = true;
    field.focus();
    field.setSelectionRange?.(field.value.length, field.value.length);
  }
});

// j and k move between the items of a list; other keys press the focused item's buttons.
let isLeaving = false;
addEventListener("pageshow", () => (isLeaving = false));
document.addEventListener("keydown", (event) => {
  const current = event.target.closest("[data-item]");
  const isTyping = event.target.closest("input, textarea, select") || current?.querySelector("details[open] form");
  if (isTyping || isLeaving || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, k: -1 }[event.key];
  if (step) {
    const items = [...document.querySelectorAll("[data-item]")];
    items[current ? items.indexOf(current) + step : 0]?.focus();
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
// What is typed while an editor's page loads must not reach this one's shortcuts.
document.addEventListener("click", (event) => {
  if (!event.target.closest("a[data-key]") || event.ctrlKey || event.metaKey) return;
  isLeaving = true;
  setTimeout(() => (isLeaving = false), 5000);
});

// A double click must not send a form twice.
let lastSent = -Infinity;
addEventListener("pageshow", () => (lastSent = -Infinity));
document.addEventListener("submit", (event) => {
  if (event.timeStamp - lastSent < 1500) event.preventDefault();
  else lastSent = event.timeStamp;
});
