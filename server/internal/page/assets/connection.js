// Calls to the server, and the status line.

const timeoutMilliseconds = 30_000;
// A page's address may have a last slash or lack it, under any prefix.
const rootURL = location.origin + location.pathname.replace(new RegExp(`/*(/${document.body.dataset.path})?/*$`), "/");

// A header holds bytes, and fetch throws on wider characters.
const authorization = (key) => (key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {});

// Throws unless the status is a success. A body is sent as JSON.
async function call(path, { body, method = body ? "POST" : "GET", signal = AbortSignal.timeout(timeoutMilliseconds) } = {}) {
  const headers = { ...authorization(apiKey), ...(body && { "Content-Type": "application/json" }) };
  const response = await fetch(new URL(path, rootURL), { method, headers, body: body && JSON.stringify(body), signal, cache: "no-store" });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => undefined);
  throw Object.assign(new Error(`${path}: status ${response.status}`), { status: response.status, reason: refusal?.error?.message });
}

function describeFailure({ status, reason }) {
  if (reason) return reason;
  if (status === 503) return "The server is not ready";
  return status ? `The server answered with status ${status}` : "The server is not answering";
}

function showStatus(state, text) {
  byId("status").dataset.state = state;
  setText(byId("status"), text);
}

// Calls refresh for as long as the page is open, so that it recovers when the server does. That returns the status line's text.
// Each call waits for the last, so that answers cannot pile up or arrive out of order.
async function poll(refresh, intervalMilliseconds) {
  for (;;) {
    const key = apiKey;
    try {
      if (!isLocked && !document.hidden) showStatus("live", await refresh());
    } catch (error) {
      if (key !== apiKey) continue; // the refusal of a key that has been replaced since
      if (error.status === 401) askForKey();
      else showStatus("away", `${describeFailure(error)}. Trying again…`);
    }
    await new Promise((resolve) => {
      byId("key-form").onsubmit = resolve;
      setTimeout(resolve, intervalMilliseconds);
    });
  }
}
