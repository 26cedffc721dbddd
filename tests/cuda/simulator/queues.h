// The order in which a simulated device may run its work. Not thread-safe.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <random>
#include <vector>

namespace simulator {

struct Queue;

// The moment when a queue has run its first `count` jobs.
struct Moment {
  Queue* queue = nullptr;
  std::uint64_t count = 0;
};

struct Queue {
  // As in CUDA, a blocking queue and its device's default queue wait for each other.
  enum Kind { kDefault, kBlocking, kNonBlocking };
  struct Job {
    std::vector<Moment> after;
    std::function<void()> run;
  };

  Moment Now() { return {this, done + jobs.size()}; }

  int device;
  Kind kind;
  std::deque<Job> jobs;
  std::uint64_t done = 0;
};

class Queues {
 public:
  // Queues are never removed, so moments stay valid.
  Queue& Add(int device, Queue::Kind kind);
  Queue& DefaultOf(int device);

  void Push(Queue& queue, std::function<void()> run);
  // Runs the least that reaches `moment`.
  void RunUntil(Moment moment);
  void RunSome(std::mt19937_64& random);

 private:
  std::list<Queue> queues_;
};

}  // namespace simulator
