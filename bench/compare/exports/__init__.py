"""Programs that write the benchmark's inputs. Each runs where its framework is installed."""
