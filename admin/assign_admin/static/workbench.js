// The workbench's keys. Each presses the control that names it in aria-keyshortcuts.

const form = document.getElementById("verdict");
const note = form?.elements.note;
// An unsaved note outlasts going back, a reload and signing in again.
const draftKey = `note:${location.pathname}`;

function control(key) {
  const name = CSS.escape(key.length === 1 ? key.toUpperCase() : key);
  return document.querySelector(`[aria-keyshortcuts~="${name}"]`);
}

function onKey(event) {
  const { key, target } = event;
  if (event.isComposing || event.altKey) return;
  if (target === note) {
    if (key === "Escape") note.blur();
    if (key !== "Enter" || event.shiftKey) return;
  } else if (event.ctrlKey || event.metaKey || (key === "Enter" && target.matches("a, button, summary"))) {
    return;
  }
  const found = control(key);
  if (!found) return;
  event.preventDefault();
  // A key that is held down must not run through the queue.
  if (event.repeat) return;
  found.focus({ preventScroll: found !== note });
  found.click();
}

if (form) {
  note.value = sessionStorage.getItem(draftKey) ?? note.value;
  if (note.value === note.defaultValue) sessionStorage.removeItem(draftKey);
  note.addEventListener("input", () => sessionStorage.setItem(draftKey, note.value));
  document.addEventListener("keydown", onKey);
}
