bitmill_need_eigen()

# The one example that takes bitmill as headers alone.
add_executable(bitmill_quickstart quickstart.cpp)
target_link_libraries(bitmill_quickstart PRIVATE bitmill_own)

add_executable(bitmill_ternarize ternarize.cpp)
target_link_libraries(bitmill_ternarize PRIVATE bitmill_own bitmill::compiled)

add_executable(bitmill_demo demo/main.cpp demo/model.cpp demo/trial.cpp demo/exact_product.cpp)
target_link_libraries(bitmill_demo PRIVATE bitmill_own bitmill::compiled bitmill_json Eigen3::Eigen)
target_compile_definitions(bitmill_demo PRIVATE SAMPLE_MODEL="${CMAKE_CURRENT_SOURCE_DIR}/sample.gguf")

add_library(bitmill_chat_model STATIC chat/folder_model.cpp chat/gguf_model.cpp chat/session.cpp)
target_include_directories(bitmill_chat_model PUBLIC chat)
target_link_libraries(bitmill_chat_model PUBLIC bitmill_own bitmill::compiled PRIVATE bitmill_json)
add_executable(bitmill_chat chat/main.cpp)
target_link_libraries(bitmill_chat PRIVATE bitmill_chat_model)

add_subdirectory(engine)

if(BITMILL_CUDA)
  add_executable(bitmill_cuda_quickstart cuda_quickstart.cpp)
  target_link_libraries(bitmill_cuda_quickstart PRIVATE bitmill_own bitmill::cuda CUDA::cudart_static)
endif()
