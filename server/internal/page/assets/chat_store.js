// Conversations in the browser's storage. Each is an item of its own, so that two tabs do not overwrite each other's.

const chatFormatVersion = 1;

// FNV-1a, since browsers offer no SHA-256 over plain HTTP. Its 32 bits tell keys apart, and are too few to give one away.
function fingerprint(key) {
  let hash = 0x811c9dc5;
  for (const byte of new TextEncoder().encode(key)) hash = Math.imul(hash ^ byte, 0x01000193);
  return (hash >>> 0).toString(16);
}

// Several servers may share an origin, under different paths.
const storagePrefix = () => `simmer-chat-${chatFormatVersion} ${new URL(rootURL).pathname} ${fingerprint(apiKey)} `;

const newConversationID = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
const newConversation = (system = "", model = "") => ({ id: newConversationID(), system, model, turns: [] });

const isTurn = (turn) => [turn.question, turn.reasoning, turn.answer].every((text) => typeof text === "string");

// Returns undefined for one that is missing or damaged.
function loadConversation(id) {
  return attempt(() => {
    const stored = JSON.parse(localStorage.getItem(storagePrefix() + id));
    return stored.turns.length > 0 && stored.turns.every(isTurn) ? { ...newConversation(), ...stored, id } : undefined;
  });
}

// The latest comes first.
function listConversations() {
  const prefix = storagePrefix();
  const names = attempt(() => Object.keys(localStorage), []).filter((name) => name.startsWith(prefix));
  return names.map((name) => loadConversation(name.slice(prefix.length))).filter(Boolean).sort((a, b) => b.updated - a.updated);
}

const deleteConversation = (id) => attempt(() => localStorage.removeItem(storagePrefix() + id));

// Returns false if the browser would not take it. Nothing is deleted to make room.
function saveConversation({ id, ...stored }) {
  return attempt(() => {
    if (stored.turns.length === 0) deleteConversation(id);
    else localStorage.setItem(storagePrefix() + id, JSON.stringify(stored));
    return true;
  }, false);
}

// A tab remembers which conversation it has open, and what has been typed but not sent.
const loadTab = () => attempt(() => JSON.parse(sessionStorage.getItem(storagePrefix())));
const saveTab = (tab) => attempt(() => sessionStorage.setItem(storagePrefix(), JSON.stringify(tab)));
