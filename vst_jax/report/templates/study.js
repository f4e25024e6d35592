const form = document.querySelector(".study");
const study = form.dataset.study;

form.onsubmit = (event) => {
  event.preventDefault();
  const { reader, ...answers } = Object.fromEntries(new FormData(form));
  const choices = {};
  for (const [name, choice] of Object.entries(answers)) {
    const [place, criterion] = name.split(" ");
    (choices[place] ??= {})[criterion] = choice;
  }
  const file = new Blob([JSON.stringify({ study, reader, choices })], { type: "application/json" });
  const link = { href: URL.createObjectURL(file), download: `answers-${reader}.json` };
  Object.assign(document.createElement("a"), link).click();
};

// The browser keeps the answers so far, so that a closed tab loses none.
form.onchange = () => localStorage.setItem(study, JSON.stringify([...new FormData(form)]));
for (const [name, value] of JSON.parse(localStorage.getItem(study) ?? "[]")) form.elements[name].value = value;
