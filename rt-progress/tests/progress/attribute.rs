use std::cell::Cell;
use std::error::Error;
use std::fmt::Display;
use std::panic::{Location, catch_unwind};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use rt_progress::progress;

use crate::{count, work};

fn poll_once<F: Future>(future: F) -> Option<F::Output> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

#[test]
fn a_call_counts_at_its_end_however_it_returns() {
    #[progress]
    fn parse(text: &str, calls_before: u64) -> Result<i32, Box<dyn Error>> {
        assert_eq!(count("parse"), calls_before);
        if text.is_empty() {
            return Ok(0);
        }
        Ok(text.parse()?)
    }
    assert_eq!(parse("7", 0).unwrap(), 7);
    assert_eq!(parse("", 1).unwrap(), 0);
    assert!(parse("x", 2).is_err());
    assert_eq!(count("parse"), 3);
}

#[test]
fn a_panic_does_not_count_but_a_call_during_unwinding_does() {
    struct Cleanup;
    impl Drop for Cleanup {
        #[progress(name = "cleanup")]
        fn drop(&mut self) {}
    }
    #[progress]
    fn doomed() {
        let _cleanup = Cleanup;
        panic!("on purpose");
    }
    assert!(catch_unwind(doomed).is_err());
    assert_eq!((count("doomed"), count("cleanup")), (0, 1));
}

#[test]
fn units_are_taken_before_the_body_consumes_its_arguments() {
    const WEIGHT: u32 = 3;
    #[progress(name = "rows eaten", relevance = WEIGHT, units = rows.len())]
    fn eat(rows: Vec<u8>) {
        drop(rows);
    }
    #[progress(units = to - from, relevance = 0.5)]
    fn advance(from: i32, to: i32) {}

    eat(vec![0; 5]);
    advance(2, 10);
    advance(10, 2);
    assert_eq!((count("rows eaten"), work("rows eaten")), (5, 15.0));
    assert_eq!((count("advance"), work("advance")), (8, 4.0));
}

#[test]
fn methods_and_generic_functions_keep_their_signatures() {
    struct Stack<T>(Vec<T>);
    impl<T: Display> Stack<T> {
        #[progress(units = self.0.len())]
        fn top(&mut self) -> Option<&mut T> {
            self.0.last_mut()
        }
        #[progress]
        fn words(self) -> impl Iterator<Item = String> {
            self.0.into_iter().map(|item| item.to_string())
        }
    }
    trait Shape {
        #[progress]
        fn r#type(&self) -> u8 {
            #![allow(unused_variables)]
            let held = 1;
            4
        }
    }
    impl Shape for () {}

    let mut stack = Stack(vec![1, 2]);
    *stack.top().unwrap() = 5;
    assert_eq!(stack.words().collect::<String>(), "15");
    assert_eq!(Stack(vec!['a']).words().count(), 1);
    assert_eq!(().r#type(), 4);
    assert_eq!((count("top"), count("words"), count("type")), (2, 2, 1));
}

#[test]
fn track_caller_still_sees_the_caller() {
    #[progress]
    #[track_caller]
    fn line_of_caller() -> u32 {
        Location::caller().line()
    }
    assert_eq!(line_of_caller(), line!());
}

#[test]
fn a_future_counts_only_when_it_completes() {
    #[progress(units = text.len())]
    async fn fetch(text: String, hang: bool) -> Result<Box<dyn Display>, Box<dyn Error>> {
        if hang {
            std::future::pending::<()>().await;
        }
        if text == "none" {
            return Ok(Box::new('-'));
        }
        Ok(Box::new(text.parse::<u8>()?))
    }
    #[progress]
    async fn explode() {
        panic!("on purpose")
    }

    drop(fetch("1".into(), false));
    assert!(poll_once(fetch("1".into(), true)).is_none());
    assert!(catch_unwind(|| poll_once(explode())).is_err());
    assert_eq!((count("fetch"), count("explode")), (0, 0));

    let finish = |text: &str| poll_once(fetch(text.into(), false)).unwrap();
    assert_eq!(finish("12").unwrap().to_string(), "12");
    assert_eq!(finish("none").unwrap().to_string(), "-");
    assert!(finish("x").is_err());
    assert_eq!(count("fetch"), 2 + 4 + 1);
}

#[test]
fn async_methods_may_borrow_hide_their_type_and_be_sent() {
    struct Grid<T>([T; 2]);
    impl<T: Display + Copy> Grid<T> {
        #[progress(name = "async method")]
        async fn cells(&mut self) -> &mut [T] {
            &mut self.0
        }
        #[progress(name = "async method")]
        async fn pick(self, index: Cell<usize>) -> Option<impl Display> {
            std::future::ready(()).await;
            Some(*self.0.get(index.get())?)
        }
    }
    fn sent<F: Send>(future: F) -> F {
        future
    }

    let mut grid = Grid([1, 2]);
    poll_once(grid.cells()).unwrap()[1] = 9;
    assert_eq!(poll_once(sent(grid.pick(Cell::new(1)))).unwrap().unwrap().to_string(), "9");
    assert_eq!(count("async method"), 2);
}

#[test]
fn a_function_that_a_macro_writes_is_counted() {
    macro_rules! doubler {
        ($name:ident, $body:block, $weight:expr) => {
            #[progress(relevance = $weight)]
            fn $name() -> u8 $body
        };
    }
    doubler!(generated, { 2 }, 1 + 1);
    assert_eq!((generated(), work("generated")), (2, 2.0));
}
