// Images and PDFs for a message: chosen, pasted or dropped, and listed until they are sent or removed.

import { element } from "../lib/dom.js";

const PDF = "application/pdf";
const TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp", PDF];

// Files may be pasted into `field` or dropped on it. `complain` is given a sentence, or "" once all is well.
export function attachments(field, complain) {
  const picker = element("input", { type: "file", multiple: true, hidden: true, accept: TYPES.join(",") });
  const choose = element("button", { type: "button", onclick: () => picker.click() }, "Attach");
  const list = element("ul.attached", { "aria-label": "Attached files" });
  let files = [];

  function add(offered) {
    const refused = [...offered].filter((file) => !TYPES.includes(file.type)).map((file) => `"${file.name}"`);
    complain(refused.length ? `Can't attach ${refused.join(", ")}. Use PNG, JPEG, GIF, WebP or PDF.` : "");
    show([...files, ...[...offered].filter((file) => TYPES.includes(file.type))]);
  }

  const remove = (gone) => show(files.filter((file) => !gone.includes(file)));

  function show(now) {
    files = now;
    list.replaceChildren(...files.map(chip));
  }

  function chip(file) {
    const onclick = () => {
      remove([file]);
      field.focus();
    };
    const button = element("button", { type: "button", onclick, "aria-label": `Remove ${file.name}` }, "×");
    return element("li", {}, element("bdi", {}, file.name), button);
  }

  function take(event, transfer) {
    if (!transfer.files.length) return;
    event.preventDefault();
    add(transfer.files);
  }

  picker.onchange = () => {
    add(picker.files);
    picker.value = "";
  };
  // A copy from a spreadsheet or a document has a picture beside its text, and the text is what is meant.
  field.onpaste = (event) => event.clipboardData.types.includes("text/plain") || take(event, event.clipboardData);
  field.ondrop = (event) => take(event, event.dataTransfer);

  return { button: [choose, picker], list, chosen: () => files, remove, asBody };
}

// The fields `images` and `documents` of a request to start a run.
async function asBody(files) {
  const body = { images: [], documents: [] };
  for (const file of files) {
    const base64 = await encoded(file);
    if (file.type === PDF) body.documents.push({ name: file.name.slice(-200), base64 });
    else body.images.push({ media_type: file.type, base64 });
  }
  return body;
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`"${file.name}" can no longer be read. Attach it again.`));
    reader.readAsDataURL(file);
  });
}
