//! Rewrites a chain of `AND`, `OR` or `+` as a whole. Term by term, each step would retype all the terms before it.

use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr};

use super::Rewriter;
use super::arithmetic::{literal, number_literal};
use crate::normalise::Kind;
use crate::normalise::sql::simplifier;
use crate::values::{self, Operation};

/// The terms of `expression`, from left to right, if it is a chain of the operators that `is_chained` accepts.
pub fn split_chain(expression: &Expr, is_chained: impl Fn(Operator) -> bool) -> Vec<&Expr> {
    let (mut terms, mut pending) = (Vec::new(), vec![expression]);
    while let Some(node) = pending.pop() {
        match node {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_chained(*op) => pending.extend([&**right, &**left]),
            term => terms.push(term),
        }
    }
    terms
}

fn build_balanced_tree(mut terms: Vec<Expr>, operator: Operator) -> Expr {
    if terms.len() == 1 {
        return terms.remove(0);
    }
    let right = terms.split_off(terms.len().div_ceil(2));
    binary_expr(build_balanced_tree(terms, operator), operator, build_balanced_tree(right, operator))
}

impl Rewriter<'_, '_> {
    /// `operator` is the `AND` or `OR` at the root of `chain`.
    pub(super) fn rewrite_conditions(&mut self, chain: &Expr, operator: Operator) -> PlanResult<Expr> {
        let terms = split_chain(chain, |own| own == operator).into_iter().map(|term| self.rewrite(term.clone(), true));
        let tree = build_balanced_tree(terms.collect::<PlanResult<_>>()?, operator);
        simplifier(&self.schema).coerce(tree, &self.schema)
    }

    /// Adds and subtracts from left to right. The leading exact terms are the arguments of one call.
    pub(super) fn rewrite_sum(&mut self, mut chain: Expr, rounded: bool) -> PlanResult<Expr> {
        let mut steps = Vec::new();
        while let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus), right }) = chain {
            steps.push((op, *right));
            chain = *left;
        }
        let (mut terms, mut operations) = (vec![self.rewrite(chain, rounded)?], Vec::new());
        for (operator, term) in steps.into_iter().rev() {
            let mut term = self.rewrite(term, rounded)?;
            let is_exact = !operations.is_empty() || self.kind(&terms[0])?.is_exact();
            if is_exact && self.kind(&term)? == Kind::Text {
                self.number(&mut term)?;
            }
            if is_exact && self.kind(&term)?.is_exact() {
                terms.push(term);
                operations.push(if operator == Operator::Plus { Operation::Add } else { Operation::Subtract });
            } else {
                let sum = self.add_exact_terms(terms, std::mem::take(&mut operations))?;
                let sum = self.arithmetic(sum, operator, term, rounded)?;
                terms = vec![simplifier(&self.schema).coerce(sum, &self.schema)?];
            }
        }
        self.add_exact_terms(terms, operations)
    }

    /// `operations` has one element for each of `terms` but the first.
    fn add_exact_terms(&self, mut terms: Vec<Expr>, operations: Vec<Operation>) -> PlanResult<Expr> {
        if operations.is_empty() {
            return Ok(terms.remove(0));
        }
        // An integer literal would claim 19 digits of the result.
        if terms.iter().any(|term| self.kind(term).is_ok_and(|kind| kind == Kind::Decimal)) {
            for term in &mut terms {
                if let Some(number) = number_literal(term) {
                    *term = literal(number)?;
                }
            }
        }
        self.call("add", terms, move |terms| {
            let mut steps = operations.iter().zip(&terms[1..]);
            steps.try_fold(terms[0].clone(), |sum, (operation, term)| values::calculate(&sum, *operation, term))
        })
    }
}
