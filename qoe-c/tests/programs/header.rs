//! Compares the header with the code. The C compiler does that, given each function as Rust declares it.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::rig::source;

fn in_c(rust: &str) -> &'static str {
    match rust.trim() {
        "" => "void",
        "c_int" => "int",
        "i64" => "int64_t",
        "usize" => "size_t",
        "*const usize" => "const size_t *",
        "*mut usize" => "size_t *",
        "*const c_char" => "const char *",
        "*const *mut c_char" => "char *const *",
        "*mut c_void" => "void *",
        "*mut libc::FILE" => "FILE *",
        "*const Domain" => "const qoe_domain *",
        "*mut Guard" => "qoe_grant *",
        "*const Ranks" => "const qoe_ranks *",
        "TypeCode" => "qoe_type",
        "OrderCode" => "qoe_order",
        "Option<Open>" => "int (*)(void *)",
        "Option<Flush>" => "void (*)(const char *, int)",
        "Option<Find>" => "int (*)(const char *, int)",
        other => panic!("what is {other} in C?"),
    }
}

/// The name of each exported function, with its declaration in C.
fn exported() -> Vec<(String, String)> {
    let files = fs::read_dir(source("src")).unwrap();
    let code: String = files.map(|it| fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    let declare = |after: &str| {
        let (name, rest) = after.split_once(" fn ")?.1.split_once('(')?;
        let (parameters, result) = rest.split_once('{')?.0.rsplit_once(')')?;
        let types = parameters.split(',').filter_map(|it| Some(in_c(it.split_once(": ")?.1)));
        let types = types.map(str::to_owned).reduce(|all, one| format!("{all}, {one}"));
        let (result, types) = (in_c(&result.replace("->", "")), types.unwrap_or("void".into()));
        Some((name.to_owned(), format!("{result} {name}({types});\n")))
    };
    code.split("#[unsafe(no_mangle)]").skip(1).map(|after| declare(after).unwrap()).collect()
}

#[test]
fn the_header_declares_just_what_the_library_has() {
    let (names, declarations): (BTreeSet<_>, String) = exported().into_iter().unzip();
    let header = fs::read_to_string(source("include/qoe.h")).unwrap();
    let called = header.split('(').filter_map(|before| before.rsplit([' ', '*']).next());
    assert_eq!(
        BTreeSet::from_iter(called.filter(|it| it.starts_with("qoe_")).map(Into::into)),
        names
    );

    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("again.c"), header + &declarations).unwrap();
    let mut compiler = Command::new("cc");
    let output =
        compiler.current_dir(&dir).args(["-std=c99", "-fsyntax-only", "again.c"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_fortran_modules_have_each_function_and_the_headers_numbers() {
    let read = |path| fs::read_to_string(source(path)).unwrap();
    let (modules, header) =
        (read("fortran/qoe.F90") + &read("fortran/qoe_mpi.f90"), read("include/qoe.h"));
    let is_bound = |name: &String| modules.contains(&format!("bind(c, name=\"{name}\")"));
    let unbound =
        BTreeSet::from_iter(exported().into_iter().map(|it| it.0).filter(|it| !is_bound(it)));
    // It has the more general forms of these.
    assert!(unbound.iter().eq(["qoe_output", "qoe_protect", "qoe_saved_count"]), "{unbound:?}");
    let constants = modules.lines().filter(|line| line.contains(", parameter"));
    for constant in constants.flat_map(|line| line.split_once(":: ").unwrap().1.split(", ")) {
        let constant = format!("QOE_{}", constant.trim_start_matches("QOE_").to_uppercase());
        let is_same = |end| header.contains(&format!("{constant}{end}"));
        assert!([",", " ", "\n"].into_iter().any(is_same), "{constant}");
    }
}
