// Building and updating elements. Text only ever enters a page as a text node.

const byId = (id) => document.getElementById(id);

function element(tag, className = "", text = "") {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.textContent = text;
  return node;
}

// Leaves equal text alone, which keeps what the reader has selected and keeps screen readers quiet.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Gives parent one child for each item, in order, and reuses those that it has. Returns the children.
function syncChildren(parent, items, keyOf, create) {
  const keys = items.map(keyOf);
  const wanted = new Set(keys);
  const existing = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  for (const [key, child] of existing) {
    if (!wanted.has(key)) child.remove();
  }
  let next = parent.firstElementChild;
  return items.map((item, i) => {
    const child = existing.get(keys[i]) ?? create(item);
    if (!child.dataset.key) child.dataset.key = keys[i];
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
    return child;
  });
}

// Resolves to whether the reader agreed.
function askToConfirm(question, action) {
  setText(byId("confirm-question"), question);
  setText(byId("confirm-yes"), action);
  const dialog = byId("confirm");
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}
