// Error boundaries: a record that cannot be rendered replaces its own row, not the page.
import { Component } from "preact";
import { html } from "./html.js";

const FALLBACK_TEXT = "This cannot be shown, so its state is unknown.";

/** Shows a notice if `children` throw, and retries at each render. `tag` is "tr", "li" or "p". */
export class Boundary extends Component {
  componentWillReceiveProps() {
    this.setState({ hasFailed: false });
  }

  componentDidCatch(error) {
    console.warn(error);
    this.setState({ hasFailed: true });
  }

  render({ tag = "p", children }, { hasFailed }) {
    if (!hasFailed) return children;
    return tag === "tr"
      ? html`<tr><td class="notice warn" colspan="99">${FALLBACK_TEXT}</td></tr>`
      : html`<${tag} class="notice warn">${FALLBACK_TEXT}<//>`;
  }
}

const Deferred = ({ render }) => render();

/** Calls `render` inside a boundary, which also catches what `render` itself throws. */
export const renderGuarded = (render, tag, key) =>
  html`<${Boundary} key=${key} tag=${tag}><${Deferred} render=${render} /><//>`;

/** Like `items.map(render)`, with a boundary around each item. */
export const renderRows = (items, getKey, render, tag) =>
  items.map((item, index) => renderGuarded(() => render(item), tag, getKey(item, index)));
