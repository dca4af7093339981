"""What if: change a scenario (`edits`), run the cases over several seeds (`runs`) and compare them."""
