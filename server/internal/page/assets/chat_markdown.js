// Shows a reply as Markdown. The server parses it, and the page builds only the elements that are listed here.

const markdownTags = new Set("a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul".split(" "));
const formatPauseMilliseconds = 100;

function buildMarkdown({ tag, text = "", href, start, align, children = [] }) {
  if (!tag) return document.createTextNode(text);
  const node = element(markdownTags.has(tag) ? tag : "span");
  if (/^(https?|mailto):/i.test(href)) Object.assign(node, { href, title: href, target: "_blank", rel: "noopener noreferrer" });
  if (start) node.start = start;
  if (align) node.style.textAlign = align;
  for (const child of children) node.append(buildMarkdown(child));
  return node;
}

// Text is plain until the server has answered, and whenever it cannot.
class MarkdownView {
  node = element("div", "answer plain");
  #text = "";
  // The latest text that the server has formatted or refused.
  #settledText = "";
  #isFormatting = false;
  #update;

  // update is given each change that comes later, to make it.
  constructor(update) {
    this.#update = update;
  }

  async show(text = this.#text) {
    this.#text = text;
    if (this.node.classList.contains("plain")) setText(this.node, text);
    if (this.#isFormatting) return;
    this.#isFormatting = true;
    while (this.#settledText !== this.#text && (await this.#format(this.#text))) {
      await new Promise((resolve) => setTimeout(resolve, formatPauseMilliseconds + this.#text.length / 50));
    }
    this.#isFormatting = false;
  }

  // Returns false if the server is away, so that a later show tries again.
  async #format(text) {
    try {
      const { nodes } = await (await call("chat/markdown", { body: { content: text } })).json();
      this.#update(() => this.#replaceChanged((nodes ?? []).map(buildMarkdown)));
    } catch (error) {
      this.#update(() => {
        this.node.classList.add("plain");
        this.node.textContent = this.#text;
      });
      if (error.status !== 400) return false;
    }
    this.#settledText = text;
    return true;
  }

  // Blocks that are complete stay as they are, and so does what the reader has selected in them.
  #replaceChanged(blocks) {
    const shown = [...this.node.childNodes];
    let kept = 0;
    while (blocks[kept]?.isEqualNode(shown[kept] ?? null)) kept++;
    for (const block of shown.slice(kept)) block.remove();
    for (const block of blocks.slice(kept)) this.node.append(block);
    this.node.classList.remove("plain");
  }
}
