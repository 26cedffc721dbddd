// Every symbol of Paddle's that the plugin finds by name, grouped by the versions that export it.
// Porting to another Paddle starts here. `c++filt` shows what each one is.
#pragma once

// std::string, as it is first spelt in a mangled name.
#define LC_MANGLED_STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"

namespace loadcombine::plugin::mangled {

// Paddle 2.6 and 3, for operator_hook.cc. Optional: without them, fewer shapes are checked.
inline constexpr char kCreateOp[] = "_ZN6paddle9framework10OpRegistry8CreateOpERKNS0_6OpDescE";
inline constexpr char kCreateAllOps[] =
    "_ZN6paddle9framework11interpreter12CreateAllOpsERKNS0_9BlockDescEPSt6vectorISt10unique_ptr"
    "INS0_12OperatorBaseESt14default_deleteIS7_EESaISA_EE";
inline constexpr char kOperatorStringAttr[] =
    "_ZNK6paddle9framework12OperatorBase4AttrI" LC_MANGLED_STRING "EERKT_RKS8_";
inline constexpr char kOpDescConstructor[] = "_ZN6paddle9framework6OpDescC1EPNS0_9BlockDescE";
inline constexpr char kOpDescDestructor[] = "_ZN6paddle9framework6OpDescD1Ev";
inline constexpr char kOpDescType[] = "_ZNK6paddle9framework6OpDesc4TypeB5cxx11Ev";
inline constexpr char kOpDescOutput[] = "_ZNK6paddle9framework6OpDesc6OutputERK" LC_MANGLED_STRING;
inline constexpr char kBlockAllOps[] = "_ZNK6paddle9framework9BlockDesc6AllOpsEv";
inline constexpr char kBlockFindVar[] =
    "_ZNK6paddle9framework9BlockDesc16FindVarRecursiveERK" LC_MANGLED_STRING;
inline constexpr char kVarDescType[] = "_ZNK6paddle9framework7VarDesc7GetTypeEv";
inline constexpr char kVarDescShape[] = "_ZNK6paddle9framework7VarDesc8GetShapeEv";
inline constexpr char kVarDescDataType[] = "_ZNK6paddle9framework7VarDesc11GetDataTypeEv";

// Paddle 2.6, whose kernel gets an ExecutionContext, for execution_context.cc.
inline constexpr char kContextVtable[] = "_ZTVN6paddle9framework16ExecutionContextE";
inline constexpr char kContextMultiOutputVar[] =
    "_ZNK6paddle9framework16ExecutionContext14MultiOutputVarERK" LC_MANGLED_STRING;
inline constexpr char kContextStringAttr[] =
    "_ZNK6paddle9framework16ExecutionContext4AttrI" LC_MANGLED_STRING "EERKT_RKS8_";
inline constexpr char kContextBoolAttr[] =
    "_ZNK6paddle9framework16ExecutionContext4AttrIbEERKT_RK" LC_MANGLED_STRING;
inline constexpr char kVariableAsTensor[] =
    "_ZN6paddle9framework8Variable10GetMutableIN3phi11DenseTensorEEEPT_v";
inline constexpr char kVariableAsFluidVocab[] =
    "_ZN6paddle9framework8Variable10GetMutableINS0_5VocabEEEPT_v";

// Paddle 3: Vocab has moved to phi, and .json programs have a loader of their own.
inline constexpr char kVariableAsPhiVocab[] =
    "_ZN6paddle9framework8Variable10GetMutableIN3phi5VocabEEEPT_v";
inline constexpr char kPirLoadCombine[] =
    "_ZN3pir19LoadCombineFunctionERK" LC_MANGLED_STRING
    "RKSt6vectorIS5_SaIS5_EEPS8_IPN3phi11DenseTensorESaISF_EEbNSD_5PlaceE";
// Optional: without it, the predictor does not cast to a .json program's dtypes.
inline constexpr char kPredictorPirParameters[] =
    "_ZN6paddle17AnalysisPredictor23SaveOrLoadPirParametersEb";

// The GPU wheels of both, for gpu.cc. Optional: without them, GPU loads are left to Paddle.
inline constexpr char kGpuContextStream[] = "_ZNK3phi10GPUContext6streamEv";
inline constexpr char kCurrentDeviceId[] = "_ZN3phi8backends3gpu18GetCurrentDeviceIdEv";
inline constexpr char kContextPoolInstance[] = "_ZN3phi17DeviceContextPool8InstanceEv";
inline constexpr char kContextPoolGet[] = "_ZN3phi17DeviceContextPool3GetERKNS_5PlaceE";
inline constexpr char kAllocShared[] = "_ZN3phi12memory_utils11AllocSharedERKNS_5PlaceEm";
inline constexpr char kMemoryCopy[] = "_ZN3phi12memory_utils4CopyERKNS_5PlaceEPvS3_PKvmS4_";

}  // namespace loadcombine::plugin::mangled

#undef LC_MANGLED_STRING
