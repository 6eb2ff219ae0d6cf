"""How cordwood's costs grow: each size is measured on its own, and beside a tenth of it."""
