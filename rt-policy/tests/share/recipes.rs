//! Which recipe a command gets, and what is run in its place.

use std::rc::Rc;

use rt_policy::recipe::{
    Choice, CommandLine, Context, Fit, Found, LastTry, Recipe, Setting, Start,
};

struct Folder<'a>(&'a [(&'a str, &'a str)]);

impl Context for Folder<'_> {
    fn file(&self, path: &str) -> Option<Rc<[u8]>> {
        self.0.iter().find(|(name, _)| *name == path).map(|(_, text)| text.as_bytes().into())
    }

    fn variable(&self, _: &str) -> Option<String> {
        None
    }
}

/// The command that resumes a line for the shell, with the copy of its input; or why there is none.
fn resumed(choice: &Choice, line: &str, files: &[(&str, &str)]) -> String {
    let command = CommandLine::new(["/bin/sh", "-c", line].map(str::to_owned).into(), None);
    let setting = Setting { dir: "d".to_owned(), every: None };
    match choice.fit(&command, &setting, &Folder(files)) {
        Fit::Some(fitted) => {
            let (command, copy) = fitted.command_for(true, &Folder(files)).unwrap();
            let copy = copy.map(|(_, text)| format!("\n{}", String::from_utf8(text).unwrap()));
            command.words.join(" ") + &copy.unwrap_or_default()
        }
        Fit::None => "none".to_owned(),
        Fit::Cannot(why) => format!("cannot: {why}"),
        Fit::Refused(why) => format!("refused: {why}"),
    }
}

#[test]
fn a_known_program_is_found_behind_launchers_and_only_there() {
    for (line, expected) in [
        ("gmx mdrun", "gmx mdrun -v -cpi state.cpt"),
        ("gmx mdrun -v -cpi old.cpt -deffnm 'a b'", "gmx mdrun -v -deffnm a b -cpi a b.cpt"),
        (
            "A=1 srun -n 4 /opt/gmx_mpi mdrun -cpi -cpo x",
            "env A=1 srun -n 4 /opt/gmx_mpi mdrun -cpo x -v -cpi x.cpt",
        ),
        (
            "exec mpirun gmx mdrun -nsteps -1 >log 2>&1",
            "mpirun gmx mdrun -nsteps -1 -v -cpi state.cpt",
        ),
        ("gmx grompp", "none"),
        ("gmx mdrun -h", "none"),
        ("echo gmx mdrun", "none"),
        ("srun -J gmx ./mine mdrun", "none"),
        ("gmx mdrun && gmx energy", "none"),
        ("gmx mdrun -deffnm $NAME", "none"),
        ("gmx mdrun 2>log", "none"),
        ("gmx mdrun -nsteps 5 -cpi", "refused: "),
        ("gmx mdrun -nsteps 5", "cannot: "),
        ("srun --chdir=a gmx mdrun", "cannot: "),
        ("iqtree2 -s a.phy -redo", "cannot: "),
    ] {
        let found = resumed(&Choice::Auto, line, &[]);
        assert!(
            found == expected || expected.ends_with(' ') && found.starts_with(expected),
            "{line}: {found}"
        );
    }
    assert!(
        resumed(&Choice::Shipped("gromacs".to_owned()), "./job.sh", &[]).starts_with("refused")
    );
    assert_eq!(resumed(&Choice::None, "gmx mdrun", &[]), "none");
}

#[test]
fn lammps_is_resumed_only_if_each_command_is_known_to_be_safe() {
    let with = |line: &str| {
        let input = format!(
            "read_data a\r\nvelocity all &\r\n create 1 1\r\n{line}\r\nrun 10\r\nshell ls\r\n"
        );
        let at = "# line 5 from 0 to 10 step 4\n";
        resumed(&Choice::Auto, "lmp < in", &[("in", &input), ("d/lammps.at", at)])
    };
    let derived = with("fix 1 all nve # jump");
    assert!(derived.starts_with("lmp -in d/input -log none\n"), "{derived}");
    assert!(derived.contains("read_restart d/lammps.restart") && derived.ends_with("shell ls\r\n"));
    assert!(!derived.contains("read_data") && !derived.contains("create 1 1"));
    for line in
        ["variable t equal 2*${x}+1e-3", "dump 1 all cfg 10 a.*.cfg", "  # fix 1 all deform"]
    {
        assert!(with(line).starts_with("lmp"), "{line}");
    }
    for line in [
        "fix 1 all deform 1 x erate 1",
        "variable l equal lx",
        "include more",
        "timestep $(dt/2)",
        "dump 1 all dcd 10 a.dcd",
        "dump 1 all atom 10 a.gz",
        "run 5 every 1 NULL",
    ] {
        let found = with(line);
        assert!(
            found.starts_with("cannot") && found.contains(line) && found.contains("fix halt"),
            "{found}"
        );
    }
}

#[test]
fn mrbayes_appends_unless_its_chain_is_complete() {
    let input = ("a.nex", "begin mrbayes; execute b.nex; MCMC ngen=40; sumt; end;");
    let at = |step| resumed(&Choice::Auto, "mb a.nex", &[input, ("b.nex.ckp", step)]);
    assert!(
        at("[generation: 4]").ends_with("; mcmc ngen=40 filename=b.nex append=yes; sumt; end;")
    );
    assert!(at("[generation: 40]").contains("; mcmcp ngen=40"));
}

#[test]
fn a_value_stays_text() {
    let recipe = "values: { n: { option: -n } }\nresume: { command: [go, '{n}', '{other}'] }";
    let own = Choice::Own(Box::new(Recipe::read("r", recipe.as_bytes()).unwrap()));
    assert_eq!(resumed(&own, "a -n b,c", &[]), "go b,c {other}");
    let for_shell = recipe.replace("[go, '{n}', '{other}']", "'go {n}'");
    assert!(Recipe::read("r", for_shell.as_bytes()).unwrap_err().cause().contains("shell"));
}

#[test]
fn a_faulty_recipe_is_refused_at_its_fault() {
    for (text, cause) in [
        ("stpo: after_save", "unknown key `stpo`"),
        ("stop: after_save", "without `saves`"),
        ("stop: TERM", "a way to stop"),
        ("stop: { signal: TREM }", "unknown signal"),
        ("stop: { signal: TERM, file: STOP }", "exclude each other"),
        ("saves: ['{name}.ckp']", "no value `name`"),
        ("saves: ['*']", "no particular file"),
        ("saves: [~/a]", "not expanded"),
        ("finished: { status: [256] }", "exit statuses"),
        ("finished: { output: '(' }", "no pattern"),
        ("finished: { status: [] }", "empty"),
        ("progress: '(a)(b)(c)'", "3 groups"),
        ("total: 5", "without `progress`"),
        ("grace: 10", "unit"),
        ("resume: { edit: [{ match: a, to: b }] }", "the value `input`"),
        (&format!("saves: [{}]", ["a"; 201].join(",")), "more than 200"),
    ] {
        let error = Recipe::read("r", text.as_bytes()).unwrap_err();
        assert!(error.cause().contains(cause) && error.line() == Some(1), "{text}: {error}");
    }
}

#[test]
fn a_save_is_resumed_only_if_nothing_speaks_against_it() {
    let killed =
        Found { last: LastTry::Abrupt, has_saves: true, has_generation: true, ..Found::default() };
    let alone = Found { has_generation: false, ..killed };
    for (found, start) in [
        (killed, Start::FallBack),
        (Found { is_whole: Some(true), ..killed }, Start::Resume),
        (Found { is_of_other_input: true, ..killed }, Start::OtherInput),
        (Found { has_saves: false, ..killed }, Start::Anew),
        (Found { has_saves: false, has_companions: true, ..killed }, Start::FallBack),
        (
            Found { has_saves: false, has_companions: true, last: LastTry::Finished, ..killed },
            Start::Anew,
        ),
        (alone, Start::Resume),
        (Found { is_whole: Some(false), ..alone }, Start::SetAside),
        (Found { is_whole: Some(false), last: LastTry::None, ..alone }, Start::Damaged),
    ] {
        assert_eq!(found.start(), start, "{found:?}");
    }
}

/// The recipes that ship change from one release to the next, and this one does not.
#[test]
fn a_recipe_of_version_1_means_what_it_did() {
    let text = include_str!("../samples/recipe-v1.yaml");
    let choice = Choice::Own(Box::new(Recipe::read("flow.yaml", text.as_bytes()).unwrap()));
    let command = CommandLine::new(["flow", "--case", "a.in"].map(Into::into).into(), None);
    let folder = Folder(&[("a.in", "name = wing\nrestart = no\n")]);
    let setting = Setting { dir: "run".to_owned(), every: None };
    let Fit::Some(fitted) = choice.fit(&command, &setting, &folder) else { panic!("no fit") };
    assert_eq!(fitted.text(&fitted.recipe.saves[0]).unwrap(), "wing.h5");
    assert_eq!(fitted.recipe.stopped[0].status, [1]);

    let (resume, copy) = fitted.command_for(true, &folder).unwrap();
    assert_eq!(resume.words, ["flow", "--case", "run/input", "--restart"]);
    assert_eq!(copy.unwrap().1, b"name = wing\nrestart = yes # 2\n");

    let later = text.replace("version: 1", "version: 2");
    let error = Recipe::read("flow.yaml", later.as_bytes()).unwrap_err();
    assert!(error.to_string().contains("a later qoe"), "{error}");
}
