// "Expand all" opens every event and folded part of its item, and then puts them back.

const opened = new WeakMap();

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-expand]");
  if (!button) return;
  const expands = button.ariaPressed !== "true";
  if (expands) opened.set(button, button.closest(".item").querySelectorAll("details:not([open])"));
  for (const part of opened.get(button)) part.open = expands;
  button.ariaPressed = expands;
});
