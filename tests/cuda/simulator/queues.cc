#include "tests/cuda/simulator/queues.h"

namespace simulator {

Queue& Queues::Add(int device, Queue::Kind kind) {
  return queues_.emplace_back(Queue{device, kind});
}

Queue& Queues::DefaultOf(int device) {
  for (Queue& queue : queues_) {
    if (queue.device == device && queue.kind == Queue::kDefault) return queue;
  }
  return Add(device, Queue::kDefault);
}

void Queues::Push(Queue& queue, std::function<void()> run) {
  Queue::Job job{{}, std::move(run)};
  for (Queue& other : queues_) {
    if (other.device == queue.device && !other.jobs.empty() && other.kind != queue.kind &&
        other.kind != Queue::kNonBlocking && queue.kind != Queue::kNonBlocking) {
      job.after.push_back(other.Now());
    }
  }
  queue.jobs.push_back(std::move(job));
}

void Queues::RunUntil(Moment moment) {
  for (Queue* queue = moment.queue; queue != nullptr && queue->done < moment.count; ++queue->done) {
    for (const Moment& earlier : queue->jobs.front().after) RunUntil(earlier);
    queue->jobs.front().run();
    queue->jobs.pop_front();
  }
}

void Queues::RunSome(std::mt19937_64& random) {
  while (random() % 8 == 0) {
    std::vector<Queue*> busy;
    for (Queue& queue : queues_) {
      if (!queue.jobs.empty()) busy.push_back(&queue);
    }
    if (busy.empty()) return;
    Queue* chosen = busy[random() % busy.size()];
    RunUntil({chosen, chosen->done + 1});
  }
}

}  // namespace simulator
