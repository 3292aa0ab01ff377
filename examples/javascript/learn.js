// Notes, for each word of each practice ticket, the team that its feedback names.
const fs = require("fs");
const path = require("path");

const notes = process.argv[2];
for (const line of fs.readFileSync(0, "utf8").split("\n").filter(Boolean)) {
  const { input, feedback } = JSON.parse(line);
  const team = feedback.split(": ").pop();
  for (const word of input.toLowerCase().match(/[a-z]+/g) ?? []) {
    const file = path.join(notes, `${word}.txt`);
    const seen = fs.existsSync(file) ? fs.readFileSync(file, "utf8").trim().split("\n") : [];
    if (!seen.includes(team)) fs.appendFileSync(file, `${team}\n`);
  }
}
