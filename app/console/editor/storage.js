// Saves the draft, and detects that the stored flow was changed or deleted elsewhere.
import { useRef, useState } from "preact/hooks";
import { ANY_VERSION, call, change, getVersion, useLoad } from "../shared/api.js";
import { toast } from "../shared/events.js";
import { Action } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { openDraft } from "./draft.js";
import { refuseGaps, rethrowFault } from "./faults.js";

const POLL_SECONDS = 3;

const buildFlowPath = (roomId, flowId) => `rule/rooms/${roomId}/flows/${flowId}`;

/** Returns the stored flow as a draft, with its version. */
export async function fetchFlow(roomId, flowId) {
  const path = buildFlowPath(roomId, flowId);
  // In this order, a concurrent change makes the version outdated instead of the schedules.
  const flow = await call("GET", path);
  const { schedules } = await call("GET", `${path}/schedules`);
  return { flowId, draft: openDraft(flow, schedules), version: getVersion(flow) };
}

/** `opened` is `{flowId, draft, version}`; a new flow has only a `draft`. */
export function useStorage(roomId, opened, { draft, replaceDraft }) {
  const [saved, setSaved] = useState(opened);
  const [isSaving, setSaving] = useState(false);
  const unconfirmedDraft = useRef();
  const latest = useLoad(saved.flowId && buildFlowPath(roomId, saved.flowId), POLL_SECONDS);
  const markSaved = (values) => setSaved({ ...values, at: Date.now() / 1000 });

  async function replaceFlow(flowId, version) {
    const response = await change("PUT", buildFlowPath(roomId, flowId), draft, { version });
    markSaved({ flowId, draft, version: response.version });
  }

  /** After a lost response it repeats the same request, which cannot create a second flow. */
  async function createFlow() {
    unconfirmedDraft.current ??= draft;
    const sentDraft = unconfirmedDraft.current;
    const { flowId } = await change("POST", `rule/rooms/${roomId}/flows`, sentDraft).catch(
      (error) => {
        if (error.status < 500 && error.code !== "REQUEST_IN_PROGRESS")
          unconfirmedDraft.current = undefined;
        throw error;
      },
    );
    unconfirmedDraft.current = undefined;
    // Unlike navigation, this keeps the editor and what was typed since the request was sent.
    if (location.hash.startsWith(`#/rooms/${roomId}/flows/`)) {
      history.replaceState(null, "", `#/rooms/${roomId}/flows/${flowId}`);
    }
    markSaved({ flowId, draft: sentDraft });
    const version = getVersion(await call("GET", buildFlowPath(roomId, flowId)));
    markSaved({ flowId, draft: sentDraft, version });
    if (sentDraft !== draft) await replaceFlow(flowId, version);
  }

  async function runWrite(write) {
    refuseGaps(draft);
    setSaving(true);
    await write()
      .catch(rethrowFault)
      .finally(() => setSaving(false));
    toast(draft.isActive ? "Saved and running." : "Saved. It is not active.");
  }

  async function loadLatest() {
    const stored = await fetchFlow(roomId, saved.flowId);
    replaceDraft(stored.draft);
    markSaved(stored);
  }

  const isComparable = !isSaving && latest.at > (saved.at ?? 0);
  return {
    saved,
    isDeleted: latest.error?.status === 404,
    isChanged: isComparable && getVersion(latest.data) !== saved.version,
    save: () =>
      runWrite(saved.flowId ? () => replaceFlow(saved.flowId, saved.version) : createFlow),
    saveAsNew: () => runWrite(createFlow),
    overwrite: () => runWrite(() => replaceFlow(saved.flowId, ANY_VERSION)),
    loadLatest,
  };
}

export function ConflictNotice({ storage }) {
  const { isDeleted, isChanged, loadLatest, overwrite, saveAsNew } = storage;
  if (!isDeleted && !isChanged) return null;
  return html`<div class="notice warn row" role="alert">
    <p>
      <strong>This flow was ${isDeleted ? "removed from the room" : "changed"} elsewhere.</strong>
      ${" "}Your draft is still here.
    </p>
    <div class="row">
      ${!isDeleted && html`<${Action} run=${loadLatest}>Load their version<//>`}
      <${Action} run=${saveAsNew}>Save as a new flow<//>
      ${!isDeleted && html`<${Action} class="danger" run=${overwrite}>Overwrite their change<//>`}
    </div>
  </div>`;
}
