// Routes the ticket on standard input to the team that the notes give for one of its words.
const fs = require("fs");
const path = require("path");

const notes = process.argv[2];
const words = fs.readFileSync(0, "utf8").toLowerCase().match(/[a-z]+/g) ?? [];
const teams = words
  .map((word) => path.join(notes, `${word}.txt`))
  .filter((file) => fs.existsSync(file))
  .map((file) => fs.readFileSync(file, "utf8").trim().split("\n"));
// A word that was seen with several teams says nothing.
console.log(teams.find((seen) => seen.length === 1)?.[0] ?? "unknown");
