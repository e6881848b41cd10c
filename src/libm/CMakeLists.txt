# Every Python process of a run loads this, so it needs neither PyTorch nor the core.
samebits_add_python_module(_libm . module.cc replacements.cc ../platform/loaded_object.cc)
target_link_libraries(_libm PRIVATE ${CMAKE_DL_LIBS})
