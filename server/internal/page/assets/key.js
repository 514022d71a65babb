// The API key, and the form that asks for it in place of the page's content.

const keyStorageName = "simmer-api-key";
const content = document.querySelector("main > div");

let apiKey = attempt(() => sessionStorage.getItem(keyStorageName)) ?? "";
let hasShownContent = false;
// The server has refused the key. Polls then pause, or they would fill its log.
let isLocked = false;

// Any use of storage throws where the browser blocks it, and a write does when it is full.
function attempt(action, otherwise) {
  try {
    return action();
  } catch {
    return otherwise;
  }
}

function useKey(key) {
  attempt(() => sessionStorage.setItem(keyStorageName, key)); // where storage is blocked, the key lasts until a reload
  // A fresh page has none of the last key's text, and none of its requests under way.
  if (hasShownContent && key !== apiKey) return location.reload();
  apiKey = key;
  isLocked = false;
  byId("key").value = "";
  byId("key-refused").hidden = true;
  showStatus("locked", "Checking the key…");
  if (hasShownContent) showContent();
}

function showContent() {
  hasShownContent = true;
  content.hidden = false;
  byId("key-form").hidden = true;
  byId("change-key").hidden = !apiKey;
}

function showKeyForm(title) {
  content.hidden = true;
  byId("change-key").hidden = true;
  setText(byId("key-title"), title);
  byId("key-refused").hidden = !(isLocked && apiKey);
  byId("keep-key").hidden = isLocked;
  byId("forget-key").hidden = isLocked;
  byId("key-form").hidden = false;
  byId("key").focus();
}

function askForKey() {
  isLocked = true;
  showStatus("locked", "API key needed");
  showKeyForm("This server needs an API key");
}

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(byId("key").value.trim());
});
byId("change-key").addEventListener("click", () => showKeyForm("Change the API key"));
byId("keep-key").addEventListener("click", () => useKey(apiKey));
byId("forget-key").addEventListener("click", () => useKey(""));
