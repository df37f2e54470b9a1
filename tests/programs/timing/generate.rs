//! `generate SEED` prints a program in which `timed` and its helpers call each other in many ways.

const HELPERS: u64 = 4;

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }

    fn helper(&mut self) -> String {
        format!("helper_{}", self.below(HELPERS))
    }

    fn function(&mut self) -> String {
        if self.below(2) == 0 { "timed".to_owned() } else { self.helper() }
    }
}

/// One way for a function to go on. A compiler may turn a function's tail call of itself into a loop,
/// which is no call at all, so only helpers that are never inlined tail-call `timed`.
fn statement(random: &mut Random, may_jump_to_timed: bool, has_pointers: bool) -> String {
    const ARGUMENTS: &str = "thread, fuel - 1, open";
    match random.below(9) {
        0 => format!("return sleep_for(thread, {});", 500 + random.below(3000)),
        1 | 2 if may_jump_to_timed => format!("return {}({ARGUMENTS});", random.function()),
        1 | 2 => format!("return {}({ARGUMENTS});", random.helper()),
        3 if has_pointers => format!("return pointers[fuel % 2]({ARGUMENTS});"),
        4 => "escape(thread, open);".to_owned(),
        5 => format!("return guarded({}, {}, {ARGUMENTS});", random.function(), random.below(2)),
        _ => format!(
            "{{ int sum = {}({ARGUMENTS}); sum += {}({ARGUMENTS}); STAY(); return sum + 1; }}",
            random.function(),
            random.function()
        ),
    }
}

fn print_body(random: &mut Random, may_jump_to_timed: bool, has_pointers: bool) {
    println!("\tif (fuel <= 0)\n\t\treturn sleep_for(thread, 2000);");
    let cases = 2 + random.below(6);
    println!("\tswitch (choose(thread, {cases})) {{");
    for case in 0..cases {
        println!("\tcase {case}: {}", statement(random, may_jump_to_timed, has_pointers));
    }
    println!("\t}}\n\treturn 0;\n}}");
}

fn main() {
    let seed: u64 = std::env::args().nth(1).and_then(|seed| seed.parse().ok()).expect("a seed");
    let random = &mut Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let has_pointers = random.below(4) == 0;
    println!("#include \"generated.h\"");
    (0..HELPERS).for_each(|helper| println!("static Function helper_{helper};"));
    println!("Function *volatile pointers[] = {{{}, timed}};", random.helper());
    println!(
        "{} int timed(Thread *thread, int fuel, int open)\n{{",
        ["CALLED", "CALLED", "CALLED", ""][random.below(4) as usize]
    );
    println!("\tentered++;\n\topen++;");
    print_body(random, false, has_pointers);
    for helper in 0..HELPERS {
        let is_called = random.below(3) > 0;
        let attribute = if is_called { "CALLED" } else { "inline" };
        println!("{attribute} static int helper_{helper}(Thread *thread, int fuel, int open)\n{{");
        print_body(random, is_called, has_pointers);
    }
    println!("int main() {{ return run({seed}, {}); }}", 1 + random.below(4));
}
