// Every form works without this file. With it, the server's answer replaces part of the page:
//   <form data-live="ID ...">     as one types
//   <button data-redraw="ID">     on a click, such as one that adds a row
// Enter in a field presses the <button data-enter> of its section, if there is one.

const MAX_BODY_BYTES = 1 << 20;
const TYPING_PAUSE_MS = 150;
// For each `ids`, the request whose answer is wanted.
const latest = new Map();
let timer;

async function redraw(form, ids, action) {
  const turn = Symbol();
  latest.set(ids, turn);
  const fields = new URLSearchParams(new FormData(form));
  const url = new URL(form.getAttribute("action") ?? location.href, location.href);
  let options = {};
  if (form.method === "post") {
    fields.set("do", action);
    options = { method: "POST", body: fields };
  } else {
    url.search = fields;
    history.replaceState(null, "", url);
  }
  const response = await fetch(url, options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (turn !== latest.get(ids)) return;
  const focused = document.activeElement.id;
  for (const id of ids.split(" ")) {
    const fresh = page.getElementById(id);
    if (!fresh) throw new Error(`the answer has no #${id}`);
    document.getElementById(id).replaceWith(fresh);
  }
  document.getElementById(focused)?.focus({ preventScroll: true });
  form.dispatchEvent(new Event("redrawn"));
}

document.addEventListener("input", ({ target }) => {
  const form = target.form;
  if (target.dataset.mirror) form.elements[target.dataset.mirror].value = target.value;
  else if (target.name) {
    const slider = form?.querySelector(`[data-mirror="${CSS.escape(target.name)}"]`);
    if (slider) slider.value = target.value;
  }
  if (!form?.dataset.live || "quiet" in target.dataset) return;
  // An answer that is on its way would undo this tick.
  if (target.type === "checkbox") latest.delete(form.dataset.live);
  clearTimeout(timer);
  // If it fails, submitting the form shows why.
  timer = setTimeout(() => redraw(form, form.dataset.live, "look").catch(() => {}), TYPING_PAUSE_MS);
});

document.addEventListener("keydown", (event) => {
  const button = event.target.closest("section")?.querySelector("[data-enter]");
  if (!button || event.key !== "Enter" || event.isComposing || !event.target.matches("input, select")) return;
  event.preventDefault();
  button.click();
});

// The second click of a double click may land on the next page, and confirm what nobody has read.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (event.detail > 1 && button?.form?.method === "post" && !button.dataset.redraw) event.preventDefault();
});

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  clearTimeout(timer);
  if (new URLSearchParams(new FormData(form)).toString().length > MAX_BODY_BYTES - 1000) {
    event.preventDefault();
    alert("This form holds more than the 1 MB that the server accepts. Shorten its longest field.");
    return;
  }
  const id = button?.dataset.redraw;
  if (!id) return;
  event.preventDefault();
  // What is typed between now and the answer would be lost.
  const part = document.getElementById(id);
  part.inert = true;
  try {
    await redraw(form, id, button.value);
    const fresh = document.getElementById(id);
    // Whoever has gone on to another field meanwhile may be typing in it.
    if (document.activeElement !== document.body && !fresh.contains(document.activeElement)) return;
    (fresh.querySelector("[autofocus]") ?? [...fresh.querySelectorAll("button")].at(-1)).focus();
  } catch {
    part.inert = false;
    delete button.dataset.redraw;
    form.requestSubmit(button);
  }
});

// Go to the first error, unless news of a colleague's change is to be read first.
if (!document.querySelector(".banner.warn")) {
  document.querySelector("form .error")?.scrollIntoView({ block: "center" });
  document.querySelector("[aria-invalid]")?.focus();
}
