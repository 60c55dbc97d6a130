// A page that consists of tabs.
import { html } from "./html.js";
import { Page } from "./parts.js";

/** `tabs` maps each tab's path segment to `[label, component]`. The first one is the default. */
export function TabbedPage({ title, basePath, tabs, tab }) {
  const currentTab = tab in tabs ? tab : Object.keys(tabs)[0];
  const renderLink = ([segment, [label]]) =>
    html`<a href="#/${basePath}/${segment}" aria-current=${segment === currentTab}>${label}</a>`;
  return html`<${Page} title=${title}>
    <nav class="tabs" aria-label=${title}>${Object.entries(tabs).map(renderLink)}</nav>
    <${tabs[currentTab][1]} />
  <//>`;
}
