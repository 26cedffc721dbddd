// Assembles small protobuf programs by hand.
#pragma once

#include "tests/support/support.h"

namespace loadcombine {

inline std::string Field(int number, const std::string& bytes) {
  return Varint(number << 3 | 2) + Varint(std::ssize(bytes)) + bytes;
}

inline std::string Var(const std::string& name, int kind, const std::string& type_fields = "",
                       bool persistable = true) {
  return Field(3, Field(1, name) + Field(2, "\x08" + Varint(kind) + type_fields) + "\x18" +
                      Varint(persistable ? 1 : 0));
}

inline std::string DenseVar(const std::string& name, const Shape& shape, int dtype_code = 5,
                            bool persistable = true) {
  return Var(name, 7, Field(3, Field(1, Descriptor(dtype_code, shape))), persistable);
}

inline std::string Block(const std::string& vars, int index = 0) {
  return Field(1, "\x08" + Varint(index) + "\x10" + Varint(index - 1) + vars);
}

// A Paddle 3 program with these comma-separated operators.
inline std::string JsonProgram(const std::string& ops) {
  return R"({"base_code":{"magic":"pir","trainable":true,"version":4},)"
         R"("program":{"regions":[{"blocks":[{"ops":[)" +
         ops + "]}]}]}}";
}

inline std::string JsonParameter(const std::string& name, const std::string& dims,
                                 const std::string& flags = R"(,"OA":[1,0,1])") {
  return R"({"#":"p","A":[0,1,1,")" + name +
         R"("],"O":{"TT":{"#":"0.t_dtensor","D":[{"#":"0.t_f32"},)" + dims + R"(,"NCHW",[],0]}})" +
         flags + "}";
}

}  // namespace loadcombine
