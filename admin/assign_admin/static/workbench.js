// The workbench's keys, and its draft. Each key presses the control that names it in
// aria-keyshortcuts.

const form = document.getElementById("verdict");
const note = form?.elements.note;

function control(key) {
  const name = CSS.escape(key.length === 1 ? key.toUpperCase() : key);
  return document.querySelector(`[aria-keyshortcuts~="${name}"]`);
}

// Up and Down then scroll. On a radio button they would change the verdict.
function readOn() {
  document.querySelector(".item").focus({ preventScroll: true });
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.isComposing || event.altKey) return;
  if (target === note) {
    if (key === "Escape") readOn();
    if (key !== "Enter" || event.shiftKey) return;
  } else if (event.ctrlKey || event.metaKey || (key === "Enter" && target.matches("a, button, summary"))) {
    return;
  }
  const found = control(key);
  if (!found) return;
  event.preventDefault();
  // A key that is held down must not run through the queue.
  if (event.repeat) return;
  if (found === note) return note.focus();
  found.click();
  if (found.type === "radio") readOn();
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("input, [data-expand]") && !target.matches(":focus-visible")) readOn();
});

// What is not saved outlasts going back, a reload and signing in again. It belongs to one reviewer,
// and to the saved verdict that it began from.
function keepDraft() {
  const key = `draft:${form.elements.reviewer.value}:${location.pathname}`;
  const openedOn = form.elements.opened_on.value;
  const saved = JSON.parse(openedOn);
  const choices = [...form.elements.verdict];
  const status = form.querySelector(".saving");
  let isLeaving = false;

  const verdict = () => choices.find((choice) => choice.checked)?.value ?? null;
  const isChanged = () => verdict() !== (saved?.verdict ?? null) || note.value !== (saved?.note ?? "");

  function remember(isSent) {
    status.textContent = isChanged() ? "Not saved" : saved ? "Saved" : "";
    status.classList.toggle("unsaved", isChanged());
    const draft = { openedOn, verdict: verdict(), note: note.value, isSent };
    if (isChanged()) sessionStorage.setItem(key, JSON.stringify(draft));
    else sessionStorage.removeItem(key);
  }

  const draft = JSON.parse(sessionStorage.getItem(key));
  if (draft?.openedOn === openedOn) {
    note.value = draft.note;
    for (const choice of choices) choice.checked = choice.value === draft.verdict;
  } else if (draft?.note && !draft.isSent && ![note.value, JSON.parse(draft.openedOn)?.note].includes(draft.note)) {
    const overtaken = document.getElementById("overtaken");
    overtaken.querySelector(".prose").textContent = draft.note;
    overtaken.hidden = false;
  }
  remember(false);

  function reopen() {
    isLeaving = true;
    location.replace(location.pathname);
  }

  form.addEventListener("input", () => {
    isLeaving = false;
    remember(false);
  });
  form.addEventListener("submit", () => {
    isLeaving = true;
    remember(verdict() !== null);
  });
  addEventListener("beforeunload", (event) => {
    if (isChanged() && !isLeaving) event.preventDefault();
  });
  addEventListener("pageshow", ({ persisted }) => persisted && reopen());

  // Another tab may have saved a newer verdict, or signed someone else in.
  document.addEventListener("visibilitychange", async () => {
    if (document.hidden) return;
    const response = await fetch(location.pathname).catch(() => null);
    if (!response?.ok || isLeaving) return;
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById("verdict")?.elements;
    if (fresh && ["opened_on", "reviewer"].some((name) => fresh[name].value !== form.elements[name].value)) reopen();
  });
}

if (form) keepDraft();
