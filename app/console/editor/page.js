// The flow editor: loads a flow, a template or nothing, and holds the draft until it is saved.
import { useEffect, useRef, useState } from "preact/hooks";
import { call, useLoad } from "../shared/api.js";
import { useEvent } from "../shared/events.js";
import { byImportance, moment } from "../shared/format.js";
import { Action } from "../shared/forms.js";
import { html } from "../shared/html.js";
import { Badge, Loaded, Page } from "../shared/parts.js";
import { readSteps, Verdict } from "../shared/trace.js";
import { Backtest } from "./backtest.js";
import { Canvas } from "./canvas.js";
import * as drafts from "./draft.js";
import { describeFault, useFaults } from "./faults.js";
import { FlowPanel } from "./flow-panel.js";
import { useHistory } from "./history.js";
import { NodePanel } from "./node-panel.js";
import { FlowRooms } from "./rooms.js";
import { ConflictNotice, fetchFlow, useStorage } from "./storage.js";

const describeStatus = (label, tone, text) => html`<${Badge} tone=${tone}>${label}<//> ${text}`;

/** Returns the steps to draw on the graph, if any fit the draft, and a line about them. */
function useTrace(roomId, draft, { saved, isChanged, isDeleted }, backtestRun) {
  const { flowId } = saved;
  const { data, error } = useLoad(flowId && `site/rooms/${roomId}/flows/${flowId}/why`, 2);
  const isVerified = !!useLoad(flowId && "site/health", 5).data?.isProgressing;
  const logic = drafts.logicOf(draft);
  if (backtestRun?.logic === logic) {
    const { at, steps } = backtestRun.alert;
    return [readSteps(steps), describeStatus("Backtest", "info", `The run of ${moment(at)}.`)];
  }
  if (!flowId || isChanged || isDeleted || logic !== drafts.logicOf(saved.draft)) {
    const text = "Save it to see live data go through it, or run a backtest.";
    return [null, describeStatus("Draft", "", text)];
  }
  if (error) return [null, describeStatus("Unknown", "warn", `No trace: ${error.message}.`)];
  const steps = data?.steps.length && data.verdict !== "stale" ? data.steps : null;
  return [
    steps,
    data && html`<${Verdict} verdict=${data.verdict} isVerified=${isVerified} /> ${data.summary}`,
  ];
}

function useLeavingGuard(isUnsaved) {
  useEvent("beforeunload", (event) => isUnsaved && event.preventDefault());
  useEvent("leaving", (event) => {
    if (isUnsaved && !confirm("Leave without saving the flow?")) event.preventDefault();
  });
}

function Palette({ schemas, addNode, editHistory: { undo, redo, canUndo, canRedo } }) {
  const renderButton = ([type, { description }]) =>
    html`<button title=${description} onClick=${() => addNode(type)}>+ ${drafts.typeName(type)}</button>`;
  return html`<div class="row palette" role="group" aria-label="Add a node">
    ${Object.entries(schemas)
      .filter(([type]) => type !== "START")
      .map(renderButton)}
    <span class="row inline">
      <button class="quiet" title="Ctrl+Z" disabled=${!canUndo} onClick=${undo}>Undo</button>
      <button class="quiet" title="Ctrl+Shift+Z" disabled=${!canRedo} onClick=${redo}>Redo</button>
    </span>
  </div>`;
}

function FaultSummary({ draft, faults }) {
  const flowFaults = faults.filter((fault) => !drafts.findNode(draft, fault.nodeId));
  const text = flowFaults.map((fault) => `${describeFault(fault)}. `).join("");
  const advice = flowFaults.length < faults.length ? "Correct the marked nodes." : "";
  return describeStatus("Not finished", "warn", text + advice);
}

function Editor({ room, schemas, opened }) {
  const { roomId } = room;
  const editHistory = useHistory(opened.draft);
  const storage = useStorage(roomId, opened, editHistory);
  const [selectedId, select] = useState();
  const [backtestRun, setBacktestRun] = useState();
  const panel = useRef();
  const { draft, edit } = editHistory;
  const { flowId } = storage.saved;
  const siteFlow = useLoad(flowId && "site/flows", 15).data?.find((flow) => flow.flowId === flowId);
  const node = drafts.findNode(draft, selectedId);
  const faults = useFaults(roomId, draft);
  const [steps, status] = useTrace(roomId, draft, storage, backtestRun);
  useLeavingGuard(draft !== storage.saved.draft);

  function inspect(nodeId) {
    select(nodeId);
    panel.current.focus();
  }
  function returnToNode({ key }) {
    if (key === "Escape") document.getElementById(`card-${selectedId}`)?.focus();
  }
  function addNode(type) {
    const [metric = "co2"] = room.values.map((value) => value.metric).sort(byImportance);
    const source = draft.nodes.length === 1 ? draft.nodes[0] : node;
    edit(drafts.addNode, type, schemas[type], metric.toUpperCase(), source);
    inspect(drafts.nextNodeId(draft));
  }

  const setActive = ({ target }) => edit((draft) => ({ ...draft, isActive: target.checked }));
  const roomCount = siteFlow?.roomIds.length;
  const actions = html`
    ${siteFlow && html`<${FlowRooms} flow=${siteFlow} roomId=${roomId} />`}
    <label class="row"><input type="checkbox" checked=${draft.isActive} onInput=${setActive} />Active</label>
    <${Action} class="primary" run=${storage.save}>${roomCount > 1 ? `Save for ${roomCount} rooms` : "Save"}<//>
  `;
  const shared = { draft, faults, edit, select };
  const back = { href: `#/rooms/${roomId}`, name: room.name };
  return html`<${Page} title=${draft.flowName} back=${back} actions=${actions}>
    <${ConflictNotice} storage=${storage} />
    <div class="editor card">
      <div class="board">
        <${Palette} ...${{ schemas, addNode, editHistory }} />
        <${Canvas} ...${{ ...shared, steps, schemas, selectedId, inspect }} />
        <div class="verdict" role="group" aria-label="State of the flow">
          ${faults.length ? html`<${FaultSummary} ...${shared} />` : status}
        </div>
      </div>
      <aside aria-label="Settings" tabindex="-1" ref=${panel} onKeyDown=${returnToNode}>
        <div class="stack" key="${selectedId} ${editHistory.restoreCount}">
          ${
            node
              ? html`<${NodePanel} node=${node} schema=${schemas[node.nodeType]} ...${shared} />`
              : html`<${FlowPanel} ...${shared} />`
          }
        </div>
      </aside>
    </div>
    <${Backtest} ...${{ roomId, draft, schemas }} shown=${backtestRun?.alert} show=${setBacktestRun} />
  <//>`;
}

async function fetchEditorProps({ roomId, flowId, templateId }) {
  async function fetchNewFlow() {
    const path = `rule/rooms/${roomId}/flow-templates/${templateId}`;
    const template = templateId && (await call("GET", path));
    return { draft: drafts.openDraft(template, template?.schedules) };
  }
  const [room, schemas, opened] = await Promise.all([
    call("GET", `site/rooms/${roomId}/state`),
    call("GET", "site/node-types"),
    flowId ? fetchFlow(roomId, Number(flowId)) : fetchNewFlow(),
  ]);
  return { room, schemas, opened };
}

/** Loads once: a later failure or deletion must not unmount the editor and its draft. */
export function EditorPage(route) {
  const [load, setLoad] = useState({});
  function reload() {
    fetchEditorProps(route).then(
      (data) => setLoad({ data, at: Date.now() / 1000 }),
      (error) => setLoad({ error }),
    );
  }
  useEffect(reload, []);
  useEvent("changed", () => load.error && reload());
  return html`<${Loaded} load=${{ ...load, reload }}>${(props) => html`<${Editor} ...${props} />`}<//>`;
}
