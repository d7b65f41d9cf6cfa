//! Takes a line for the shell apart, as far as is needed to find the files in it: [`commands`]. Pure.

/// One command of a line. Nothing in it is expanded, and where it sends its output is left out.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Simple {
    pub(super) words: Vec<String>,
    pub(super) stdin: Option<String>,
}

enum Token {
    Word(String),
    /// `<` or `>`.
    Redirection(char),
    Separator,
}

fn tokens(line: &str) -> Vec<Token> {
    let is_plain = |next: &char| !next.is_whitespace() && !";&|()<>".contains(*next);
    let (mut all, mut chars) = (Vec::new(), line.chars().peekable());
    while chars.peek().is_some() {
        let mut word = None::<String>;
        while let Some(next) = chars.next_if(is_plain) {
            let word = word.get_or_insert_default();
            match next {
                '\'' | '"' => word.extend(chars.by_ref().take_while(|it| *it != next)),
                '\\' => word.extend(chars.next().filter(|it| *it != '\n')),
                _ => word.push(next),
            }
        }
        all.extend(word.map(Token::Word));
        match chars.next() {
            Some(sign @ ('<' | '>')) => {
                // As in `>>` and `>&2`.
                chars.next_if(|it| ">&".contains(*it));
                all.push(Token::Redirection(sign));
            }
            Some('\n' | ';' | '&' | '|' | '(' | ')') => all.push(Token::Separator),
            _ => {}
        }
    }
    all
}

pub(super) fn commands(line: &str) -> Vec<Simple> {
    let (mut all, mut current, mut redirection) = (Vec::new(), Simple::default(), None);
    for token in tokens(line).into_iter().chain([Token::Separator]) {
        match token {
            Token::Redirection(sign) => redirection = Some(sign),
            Token::Separator => all.push(std::mem::take(&mut current)),
            Token::Word(word) => match redirection.take() {
                Some('<') => current.stdin = Some(word),
                Some(_) => {}
                None if current.words.is_empty() && (word == "exec" || word.contains('=')) => {}
                None => current.words.push(word),
            },
        }
    }
    all.retain(|command| !command.words.is_empty());
    all
}

#[test]
fn a_line_gives_its_commands_with_their_input_and_without_their_output() {
    let simple = |words: &[&str], stdin: Option<&str>| Simple {
        words: words.iter().map(|word| word.to_string()).collect(),
        stdin: stdin.map(str::to_owned),
    };
    assert_eq!(
        commands("N=1 exec ./a 'b; c' --d=\"e\"<in >>out && f g\\ h >&2\n(i)"),
        [
            simple(&["./a", "b; c", "--d=e"], Some("in")),
            simple(&["f", "g h"], None),
            simple(&["i"], None)
        ]
    );
}
