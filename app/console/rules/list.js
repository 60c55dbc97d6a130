// The site's rules, and the templates for new ones.
import { SEVERITY_LABELS } from "../alarms/labels.js";
import { useRooms } from "../sensors/table.js";
import { change, getVersion, useLoad } from "../shared/api.js";
import { renderRows } from "../shared/boundary.js";
import { count } from "../shared/format.js";
import { Action } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Badge, Empty, Loaded, Section, Table, usePages, useSearch } from "../shared/parts.js";
import { describeCondition } from "./conditions.js";
import { RoomLinks } from "./coverage.js";
import { getRulePath, getRuleUrl } from "./draft.js";
import { useTemplates } from "./templates.js";

const RULES_PER_PAGE = 25;

function describeRule(rule) {
  const parameters = Object.entries(rule.parameters ?? {}).map(
    ([name, value]) => `${name} = ${value}`,
  );
  return [
    rule.when.map(describeCondition).join(" and "),
    parameters.length && `(${parameters.join(", ")})`,
    rule.for && `for ${rule.for}`,
    rule.within && `within ${rule.within}`,
    rule.schedules?.length && "on a schedule",
  ]
    .filter(Boolean)
    .join(" ");
}

function RuleRow({ rule, rooms }) {
  const title = rule.title ?? rule.id;
  const path = getRulePath(rule.id);
  const toggleRule = () =>
    change("PUT", path, { ...rule, isActive: !rule.isActive }, { version: getVersion(rule) });
  return html`<tr>
    <td>
      <a href=${getRuleUrl(rule.id)}><strong>${title}</strong></a>${" "}
      ${rule.severity && html`<${Badge}>${SEVERITY_LABELS[rule.severity]}<//> `}
      ${!rule.isActive && html`<${Badge} tone="warn">Off<//>`}
      <small>${describeRule(rule)}</small>
    </td>
    <td>
      ${!rule.rooms.length && !rule.roomTags.length && "Every room"}
      ${rule.roomTags.length > 0 && html`<div>Rooms tagged ${rule.roomTags.join(" or ")}</div>`}
      <${RoomLinks} roomIds=${rule.rooms} rooms=${rooms} />
      ${rule.sensorTags.length > 0 && html`<small>Sensors tagged ${rule.sensorTags.join(" or ")}</small>`}
    </td>
    <td class="actions">
      <${Action} run=${toggleRule}>${rule.isActive ? "Switch off" : "Switch on"}<//>
      <${Action} class="quiet" ask="Delete “${title}”? Its alarms clear." run=${() => change("DELETE", path)}>Delete<//>
    </td>
  </tr>`;
}

export function Rules() {
  const load = useLoad("site/rules", 30);
  const rooms = useRooms();
  const [matches, searchBox] = useSearch("Find a rule");
  const matchingRules = (load.data ?? []).filter((it) =>
    matches(it.title, it.id, it.when, it.roomTags, it.sensorTags),
  );
  const [shownRules, pager] = usePages(matchingRules, RULES_PER_PAGE);
  const renderRules = (rules) =>
    shownRules.length
      ? html`<${Table} columns=${["Rule", "Where", ""]}>
          ${shownRules.map((rule) => html`<${RuleRow} key=${rule.id} ...${{ rule, rooms }} />`)}
        <//>`
      : html`<${Empty} title=${rules.length ? "No rule matches" : "No rule yet"}>Start from a template, or write a new rule.<//>`;
  const addLink = html`<a class="button primary" href="#/rules/new">New rule</a>`;
  return html`<${Section} title="Rules" actions=${[searchBox, addLink]}>
    <${Loaded} load=${load}>${renderRules}<//>${pager}
  <//>`;
}

function TemplateCard({ template: { key, rule, sensorCount, hasConflict, excludedTag }, isAdded }) {
  const tagNote = rule.sensorTags ? ` tagged ${rule.sensorTags.join(" or ")}` : "";
  const addRule = () => change("POST", "site/rules", rule);
  return html`<article class="card stack tight" aria-label=${rule.title}>
    <h3>${rule.title}</h3>
    <p>${rule.description ?? describeRule(rule)}</p>
    <small>${sensorCount ? `Fits ${count(sensorCount, "sensor")}${tagNote}.` : `No room has a fitting sensor${tagNote}.`}</small>
    ${hasConflict && html`<small>A ${excludedTag} would set it off, so choose its rooms or sensors first.</small>`}
    <div class="row template-actions">
      ${isAdded && html`<${Badge} tone="info">Added<//>`}
      ${!isAdded && !hasConflict && html`<${Action} run=${addRule}>Add for every room<//>`}
      ${!isAdded && html`<a href="#/rules/new/${key}">Adjust first</a>`}
    </div>
  </article>`;
}

export function RuleTemplates() {
  const titles = new Set(useLoad("site/rules", 30).data?.map((rule) => rule.title));
  const renderTemplate = (template) =>
    html`<${TemplateCard} template=${template} isAdded=${titles.has(template.rule.title)} />`;
  return html`<${Section} title="Templates">
    <div class="cards">${renderRows(useTemplates(), (template) => template.key, renderTemplate)}</div>
  <//>`;
}
