// The page that creates or edits a rule.
import { useRef, useState } from "preact/hooks";
import { useRooms } from "../sensors/table.js";
import { change, getVersion, useLoad } from "../shared/api.js";
import { toast, useEvent } from "../shared/events.js";
import { Action, Form } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Loaded, Page } from "../shared/parts.js";
import { usePreview } from "../shared/preview.js";
import { buildDraft, buildRule, getRulePath } from "./draft.js";
import { RuleFields } from "./fields.js";
import { describeFaults, RuleBacktest, RulePreview } from "./preview.js";
import { RULE_TEMPLATES } from "./templates.js";

const LIST_URL = "#/setup/rules";

/** Returns `{rule}`, or `{error}` if a field of `draft` cannot be parsed. */
function tryBuildRule(baseRule, draft) {
  try {
    return { rule: buildRule(baseRule, draft) };
  } catch (error) {
    return { error };
  }
}

/** Edits a copy of `storedRule`, which is new if it has no `id`. */
function RuleEditor({ storedRule, isDeleted }) {
  const [baseRule] = useState(storedRule);
  const [draft, setDraft] = useState(() => buildDraft(baseRule));
  const savedDraft = useRef(draft);
  const latestDraft = useRef();
  latestDraft.current = draft;
  const [savedRule, setSavedRule] = useState(baseRule);
  const rooms = useRooms();
  const { rule, error } = tryBuildRule(baseRule, draft);
  const preview = usePreview("site/preview-rule", rule);
  const lastValidPreview = useRef();
  if (preview.data?.valid) lastValidPreview.current = preview.data;
  const isModified = () => latestDraft.current !== savedDraft.current;
  useEvent("beforeunload", (event) => isModified() && event.preventDefault());
  useEvent(
    "leaving",
    (event) => isModified() && !confirm("Leave without saving the rule?") && event.preventDefault(),
  );

  async function saveRule(ruleId, version) {
    const body = { ...buildRule(baseRule, draft), id: ruleId };
    const [method, path] = ruleId ? ["PUT", getRulePath(ruleId)] : ["POST", "site/rules"];
    const response = await change(method, path, body, { version }).catch((error) => {
      if (error.code !== "FLOW_VALIDATION_FAILED") throw error;
      throw new Error(describeFaults(error.errors).join("; "));
    });
    savedDraft.current = draft;
    setSavedRule(response);
    toast(`Saved “${response.title}”.`);
    // An edit that was made during the request keeps the form open.
    if (!isModified()) location.hash = LIST_URL;
  }
  const isChangedElsewhere = savedRule === baseRule && storedRule.version !== baseRule.version;
  return html`
    ${isChangedElsewhere && html`<p class="notice warn">Someone has changed this rule since you opened it.</p>`}
    <div class="rule-editor">
      <${Form}
        action="Save"
        version=${getVersion(savedRule)}
        submit=${(_values, version) => saveRule(savedRule.id, version)}
      >
        <${RuleFields} draft=${draft} rooms=${rooms} updateDraft=${(fields) => setDraft((it) => ({ ...it, ...fields }))} />
        ${
          isDeleted &&
          html`<div class="notice warn row">
            Someone has deleted this rule.<${Action} run=${() => saveRule()}>Save as a new rule<//>
          </div>`
        }
      <//>
      <div class="stack">
        <${RulePreview} preview=${error ? { error } : preview} rooms=${rooms} />
        ${
          lastValidPreview.current &&
          html`<div class="stack" hidden=${!preview.data?.valid} inert=${preview.isPending}>
            <${RuleBacktest} ...${lastValidPreview.current} rooms=${rooms} />
          </div>`
        }
      </div>
    </div>
  `;
}

function StoredRuleEditor({ ruleId }) {
  const load = useLoad(getRulePath(ruleId), 10);
  if (!load.data) return html`<${Loaded} load=${load} />`;
  return html`<${RuleEditor} storedRule=${load.data} isDeleted=${load.error?.status === 404} />`;
}

export function RulePage({ encodedId, templateKey }) {
  const template = RULE_TEMPLATES.find(({ key }) => key === templateKey);
  return html`<${Page} title=${encodedId ? "Edit a rule" : "New rule"} back=${{ href: LIST_URL, name: "Rules" }}>
    ${
      encodedId
        ? html`<${StoredRuleEditor} ruleId=${decodeURIComponent(encodedId)} />`
        : html`<${RuleEditor} storedRule=${template?.rule ?? {}} />`
    }
  <//>`;
}
