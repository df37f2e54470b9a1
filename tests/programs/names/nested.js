// Runs for the given milliseconds. Each function's name is its caller's and one more letter.
let sink = 0;

function js_aaa(n) {
  return (n * 31) % 1009;
}

function js_aa(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum += js_aaa(i);
  return sum;
}

function js_aba(a, b) {
  return (a.key % 97) - (b.key % 97);
}

function js_ab(n) {
  const items = [];
  for (let i = 0; i < n; i++) items.push({ key: i * 7919, ["k" + (i & 7)]: i });
  return items.sort(js_aba).length;
}

function js_ac(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum += JSON.stringify({ i, text: "x" + i }).length;
  return sum;
}

function js_ad(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum * 3 + i) | 0;
  return sum;
}

function js_a() {
  sink += js_aa(20000) + js_ab(200) + js_ac(100) + js_ad(100000);
}

const end = Date.now() + Number(process.argv[2]);
while (Date.now() < end) js_a();
process.exitCode = Number.isNaN(sink) ? 1 : 0;
