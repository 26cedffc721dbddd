"""Running models with Paddle's predictor and its executor."""

import paddle
from paddle import inference


def predictor_for(program, parameters, from_memory=False, optimise=False):
    if from_memory:
        config = inference.Config()
        code, data = program.read_bytes(), parameters.read_bytes()
        config.set_model_buffer(code, len(code), data, len(data))
    else:
        config = inference.Config(str(program), str(parameters))
    config.disable_glog_info()
    config.switch_ir_optim(optimise)
    return inference.create_predictor(config)


def predict(predictor, data):
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(data)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def run_inference_model(prefix, data):
    paddle.enable_static()
    try:
        with paddle.static.scope_guard(paddle.static.Scope()):
            executor = paddle.static.Executor(paddle.CPUPlace())
            program, feeds, fetches = paddle.static.load_inference_model(str(prefix), executor)
            return executor.run(program, {feeds[0]: data}, fetches)[0]
    finally:
        paddle.disable_static()
